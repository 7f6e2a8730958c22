//! A TCP server on loopback that says "hello" and then echoes in upper case.
//!
//! ```text
//! cargo run --example server -- [--port PORT] [--idle-ms MILLISECONDS]
//! ```
//!
//! It serves four clients at once, lets two more wait, and tells the rest "busy". It hangs up
//! on a client that stays silent. Ctrl-C stops it, once its clients have had time to finish.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use shiftwork::{DropReason, Scheduler, ThreadPool, Timer};

const GRACE: Duration = Duration::from_secs(10);

fn main() -> Result<()> {
    let mut args = pico_args::Arguments::from_env();
    let port = args.opt_value_from_str("--port")?.unwrap_or(0);
    let idle_limit = Duration::from_millis(args.opt_value_from_str("--idle-ms")?.unwrap_or(30_000));
    ensure!(args.finish().is_empty(), "usage: server [--port PORT] [--idle-ms MILLISECONDS]");

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot listen on port {port}"))?;
    let address = listener.local_addr()?;
    let timer = Timer::new();
    let pool = ThreadPool::builder().core_threads(1).max_threads(4).queue_capacity(2).build()?;

    let handle = pool.handle();
    ctrlc::set_handler(move || {
        handle.shutdown();
        _ = TcpStream::connect(address); // Wakes the loop below.
    })?;
    println!("listening on {address}");

    for client in listener.incoming().take_while(|_| !pool.is_shutdown()) {
        let Ok(client) = client.inspect_err(|error| eprintln!("cannot accept: {error}")) else {
            continue;
        };
        let timer = timer.scheduler();
        let task = move |client| {
            serve(client, &timer, idle_limit).unwrap_or_else(|error| eprintln!("{error}"));
        };
        pool.execute_or_else(client, task, turn_away);
    }

    drop(listener);
    println!("shutting down");
    println!("{}", pool.shutdown_timeout(GRACE));
    Ok(())
}

fn serve(mut client: TcpStream, timer: &Scheduler, idle_limit: Duration) -> Result<()> {
    // Unlike a read time-out, this also frees a worker that is stuck in a write.
    let socket = client.try_clone()?;
    let hang_up = move || _ = socket.shutdown(Shutdown::Both);
    let idle = timer.schedule(idle_limit, hang_up)?.cancel_on_drop();

    client.write_all(b"hello\n")?;
    let mut buffer = [0; 4096];
    while let length @ 1.. = client.read(&mut buffer)? {
        idle.reset(idle_limit);
        client.write_all(&buffer[..length].to_ascii_uppercase())?;
    }
    Ok(())
}

/// Gets each client that the pool refused, or accepted and never served.
fn turn_away(mut client: TcpStream, _reason: DropReason) {
    _ = client.write_all(b"busy\n");
}
