//! Drives the server over loopback sockets.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use crate::program::{LIMIT, Lines, Running, example, run};

const NEVER_IDLE: Duration = Duration::from_secs(3600);

struct Server {
    address: SocketAddr,
    #[cfg_attr(not(unix), expect(dead_code, reason = "only the test of signals reads it"))]
    process: (Running, Lines),
}

impl Server {
    fn start(idle_limit: Duration) -> Self {
        let idle_ms = idle_limit.as_millis().to_string();
        let mut process = Running::start(example("server").args(["--idle-ms", &idle_ms]));
        let log = Lines::of(process.0.stdout.take().unwrap());
        let address: SocketAddr =
            log.next().strip_prefix("listening on ").unwrap().parse().unwrap();
        assert!(address.ip().is_loopback(), "the server listens on {address}");
        Self { address, process: (process, log) }
    }

    fn connect(&self) -> Client {
        let socket = TcpStream::connect(self.address).unwrap();
        socket.set_read_timeout(Some(LIMIT)).unwrap();
        Client(BufReader::new(socket))
    }

    fn served(&self) -> Client {
        let mut client = self.connect();
        assert_eq!(client.line(), "hello\n");
        client
    }

    /// Four clients that are being served and two that wait, once a seventh has been refused.
    fn fill(&self) -> ([Client; 4], [Client; 2]) {
        let clients = ([(); 4].map(|()| self.served()), [(); 2].map(|()| self.connect()));
        let mut refused = self.connect();
        assert_eq!([refused.line(), refused.line()], ["busy\n", ""]);
        clients
    }
}

struct Client(BufReader<TcpStream>);

impl Client {
    /// Empty once the server has hung up.
    fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).expect("the server should answer or hang up");
        line
    }

    fn assert_echoes(&mut self) {
        self.0.get_mut().write_all(b"ping\n").unwrap();
        assert_eq!(self.line(), "PING\n");
    }
}

#[test]
fn full_server_answers_busy_and_serves_those_who_wait() {
    let server = Server::start(NEVER_IDLE);
    let (mut served, mut waiting) = server.fill();
    served.iter_mut().for_each(Client::assert_echoes);

    drop(served);
    for client in &mut waiting {
        assert_eq!(client.line(), "hello\n");
        client.assert_echoes();
    }
    server.served().assert_echoes();
}

#[test]
fn silent_client_is_closed_a_whole_idle_limit_after_its_last_word() {
    let idle_limit = Duration::from_secs(3);
    let server = Server::start(idle_limit);
    let (mut silent, mut talker) = (server.served(), server.served());

    // Sets the deadline that the message must move apart from the one that it must set.
    thread::sleep(idle_limit / 10);
    let before_last_word = Instant::now();
    talker.assert_echoes();
    assert_eq!(talker.line(), "");
    assert!(before_last_word.elapsed() >= idle_limit);
    assert_eq!(silent.line(), "");
}

#[cfg(unix)]
#[test]
fn signal_stops_the_listening_and_lets_accepted_clients_finish() {
    let server = Server::start(NEVER_IDLE);
    let (served, waiting) = server.fill();
    let (process, log) = server.process;

    let kill = format!("kill -INT {}", process.0.id());
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    assert_eq!(log.next(), "shutting down");

    served.into_iter().for_each(|mut client| client.assert_echoes());
    for mut client in waiting {
        assert_eq!(client.line(), "hello\n");
        client.assert_echoes();
    }
    assert_eq!(log.next(), "all tasks ended in time");
    assert!(process.finish().status.success());
}

#[test]
fn bad_options_are_errors() {
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    run(example("server").args(["--port", &port])).assert_failed_with("cannot listen on port");
    run(example("server").args(["--idle-ms", "soon"])).assert_failed_with("soon");
    run(example("server").arg("--public")).assert_failed_with("usage: server");
}
