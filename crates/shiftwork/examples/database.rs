//! A tokio service on loopback over a SQLite file, with one connection for each worker.
//!
//! ```text
//! cargo run --example database -- FILE [--port PORT] [--wait-ms N] [--run-ms N] [--grace-ms N]
//! ```
//!
//! Each line from a client is a statement, or `stats`. The answer is a line for each row, and
//! then "ok", "busy" or an error. Two queries run at once. One that cannot start within
//! `--wait-ms` gets "busy", and one that runs past `--run-ms` is interrupted. A client that
//! leaves cancels its query. Ctrl-C stops the service, and gives accepted queries `--grace-ms`.
//!
//! There is no log-in, so any user of the machine can run any statement.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use shiftwork::{CancelToken, DropReason, PoolHandle, TaskError, ThreadPool, WorkerLocal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::select;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const USAGE: &str = "usage: database FILE [--port PORT] [--wait-ms N] [--run-ms N] [--grace-ms N]";
const MOST_ROWS: usize = 10_000;
const MOST_UNANSWERED_BYTES: usize = 64 << 10;

#[derive(Clone)]
struct Database {
    pool: PoolHandle,
    connections: WorkerLocal<Connection, rusqlite::Error>,
    run_limit: Duration,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut args = pico_args::Arguments::from_env();
    let port = args.opt_value_from_str("--port")?.unwrap_or(0);
    let mut millis = |name, default| -> Result<_> {
        Ok(Duration::from_millis(args.opt_value_from_str(name)?.unwrap_or(default)))
    };
    let (wait_limit, run_limit, grace) =
        (millis("--wait-ms", 100)?, millis("--run-ms", 30_000)?, millis("--grace-ms", 10_000)?);
    let file: PathBuf = args.free_from_str().context(USAGE)?;
    ensure!(args.finish().is_empty() && !file.to_string_lossy().starts_with('-'), USAGE);

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("cannot listen on port {port}"))?;
    let builder = ThreadPool::builder().core_threads(1).max_threads(2).queue_capacity(8);
    let pool = builder.start_within(wait_limit).build()?;
    let connections = WorkerLocal::new(move || Connection::open(&file));
    let database = Database { pool: pool.handle(), connections, run_limit };

    // Readers and a writer can then work side by side. It also shows a bad file at once.
    let connections = database.connections.clone();
    let set_up = move || connections.with(|it| it.pragma_update(None, "journal_mode", "wal"))?;
    let patient = pool.task().start_within(Duration::MAX);
    patient.run(set_up).await?.context("cannot open the database")?;

    let (stop, mut stopping) = watch::channel(());
    ctrlc::set_handler(move || _ = stop.send(()))?;
    println!("listening on {}", listener.local_addr()?);

    let mut clients = JoinSet::new();
    loop {
        select! {
            accepted = listener.accept() => match accepted {
                Ok((client, _)) => _ = clients.spawn(serve(client, database.clone(), stopping.clone())),
                Err(error) => {
                    eprintln!("cannot accept: {error}");
                    // With no file descriptor left, the next try would fail at once too.
                    sleep(Duration::from_millis(100)).await;
                }
            },
            Some(ended) = clients.join_next() => ended?.unwrap_or_else(|error| eprintln!("{error}")),
            _ = stopping.changed() => break,
        }
    }

    drop(listener);
    pool.detach();
    println!("shutting down");
    if timeout(grace, database.pool.terminated()).await.is_err() {
        println!("interrupting the queries that are left");
        drop(database.pool.shutdown_now());
        database.pool.terminated().await;
    }
    // The last answers are on their way, but a client need not read them.
    _ = timeout(grace.max(Duration::from_secs(1)), clients.join_all()).await;
    println!("every connection is closed");
    Ok(())
}

async fn serve(
    mut client: TcpStream,
    database: Database,
    mut stopping: watch::Receiver<()>,
) -> Result<()> {
    let mut unanswered = Vec::new();
    loop {
        let Some(end) = unanswered.iter().position(|&byte| byte == b'\n') else {
            select! {
                is_there = read_more(&mut client, &mut unanswered) => if is_there? { continue },
                _ = stopping.changed() => {}
            }
            return Ok(());
        };
        let line = String::from_utf8(unanswered.drain(..=end).collect())?;
        let mut answer = pin!(database.answer(line.trim()));
        let answer = loop {
            select! {
                answer = &mut answer => break answer,
                // Returning drops `answer`, and that cancels the query.
                is_there = read_more(&mut client, &mut unanswered) => if !is_there? { return Ok(()) },
            }
        };
        client.write_all(answer.as_bytes()).await?;
    }
}

/// Says whether the client is still there.
async fn read_more(client: &mut TcpStream, unanswered: &mut Vec<u8>) -> Result<bool> {
    ensure!(unanswered.len() < MOST_UNANSWERED_BYTES, "a client sent too much at once");
    Ok(client.read_buf(unanswered).await? > 0)
}

impl Database {
    async fn answer(&self, line: &str) -> String {
        if line == "stats" {
            let it = self.pool.stats();
            return format!(
                "{} running, {} queued, {} cancelled\nok\n",
                it.active, it.queued, it.cancelled
            );
        }
        let (connections, sql) = (self.connections.clone(), line.to_owned());
        let task = move || connections.with(|connection| query_alone(connection, &sql))?;
        match self.pool.task().run_within(self.run_limit).run(task).await {
            Ok(Ok(rows)) => rows + "ok\n",
            Ok(Err(error)) => format!("error: {}\n", error.to_string().escape_debug()),
            Err(TaskError::Dropped(DropReason::Expired)) => "busy\n".to_owned(),
            Err(error) => format!("error: {error}\n"),
        }
    }
}

/// A client's next line may go to another worker, so no transaction can span lines.
fn query_alone(connection: &Connection, sql: &str) -> Result<String> {
    let rows = query(connection, sql);
    if !connection.is_autocommit() {
        connection.execute_batch("ROLLBACK")?;
        bail!("each line is a transaction of its own");
    }
    rows
}

fn query(connection: &Connection, sql: &str) -> Result<String> {
    // SQLite forgets an interrupt that comes while no statement is under way. So one is, throughout.
    let mut placeholder = connection.prepare("SELECT 1")?;
    let mut under_way = placeholder.query([])?;
    under_way.next()?;
    let interrupter = connection.get_interrupt_handle();
    let _guard = CancelToken::current().on_cancel(move || interrupter.interrupt());

    let mut statement = connection.prepare(sql)?;
    let columns = statement.column_count();
    let lines = statement.query_map([], |row| {
        let values = (0..columns).map(|column| row.get_ref(column).map(show));
        Ok(values.collect::<rusqlite::Result<Vec<_>>>()?.join("\t") + "\n")
    })?;
    let lines = lines.take(MOST_ROWS + 1).collect::<rusqlite::Result<Vec<_>>>()?;
    ensure!(lines.len() <= MOST_ROWS, "more than {MOST_ROWS} rows");
    Ok(lines.concat())
}

/// Text is quoted, so that no value can pass for another line of the answer.
fn show(value: ValueRef<'_>) -> String {
    match value {
        ValueRef::Null => "NULL".to_owned(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => format!("{number:?}"),
        ValueRef::Text(text) => format!("{:?}", String::from_utf8_lossy(text)),
        ValueRef::Blob(bytes) => format!("{bytes:?}"),
    }
}
