//! Drives the database service over loopback sockets.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rusqlite::Connection;
use temp_dir::TempDir;

use crate::program::{LIMIT, Lines, Running, example, run};

const NEVER: &str = "3600000";
const ENDLESS: &str =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";

struct Service {
    address: SocketAddr,
    #[cfg_attr(not(unix), expect(dead_code, reason = "only the tests of signals read it"))]
    process: (Running, Lines),
    directory: TempDir,
}

impl Service {
    /// Every time limit but those in `limits` is never reached.
    fn start(limits: &[(&str, &str)]) -> Self {
        let (directory, mut command) = (TempDir::new().unwrap(), example("database"));
        command.arg(directory.child("db"));
        for name in ["--wait-ms", "--run-ms", "--grace-ms"] {
            command.args([name, limits.iter().find(|it| it.0 == name).map_or(NEVER, |it| it.1)]);
        }
        let mut process = Running::start(&mut command);
        let log = Lines::of(process.0.stdout.take().unwrap());
        let address: SocketAddr =
            log.next().strip_prefix("listening on ").unwrap().parse().unwrap();
        assert!(address.ip().is_loopback(), "the service listens on {address}");
        Self { address, process: (process, log), directory }
    }

    fn asked(&self, line: &str) -> Client {
        let socket = TcpStream::connect(self.address).unwrap();
        socket.set_read_timeout(Some(LIMIT)).unwrap();
        let mut client = Client(BufReader::new(socket));
        client.send(line);
        client
    }

    #[track_caller]
    fn await_stats(&self, expected: &str) {
        let (mut client, deadline) = (self.asked("stats"), Instant::now() + LIMIT);
        while let [stats, _] = &client.answer()[..]
            && !stats.starts_with(expected)
        {
            assert!(Instant::now() < deadline, "still {stats}");
            thread::sleep(Duration::from_millis(2));
            client.send("stats");
        }
    }

    /// Two clients whose queries hold both workers.
    fn occupy(&self) -> [Client; 2] {
        let clients = [(); 2].map(|()| self.asked(ENDLESS));
        self.await_stats("2 running, 0 queued");
        clients
    }

    fn open_file(&self) -> Connection {
        Connection::open(self.directory.child("db")).unwrap()
    }

    #[cfg(unix)]
    fn signal(&self) {
        let kill = format!("kill -INT {}", self.process.0.0.id());
        assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(self.process.1.next(), "shutting down");
    }
}

struct Client(BufReader<TcpStream>);

impl Client {
    fn send(&mut self, line: &str) {
        self.0.get_mut().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Empty once the service has hung up.
    fn answer(&mut self) -> Vec<String> {
        let mut answer = Vec::new();
        for line in (&mut self.0).lines() {
            let line = line.expect("the service should answer or hang up");
            let is_last = line == "ok" || line == "busy" || line.starts_with("error: ");
            answer.push(line);
            if is_last {
                break;
            }
        }
        answer
    }

    fn ask(&mut self, line: &str) -> Vec<String> {
        self.send(line);
        self.answer()
    }
}

#[test]
fn statements_reach_the_file_and_text_stays_text() {
    let service = Service::start(&[]);
    let mut client =
        service.asked("CREATE TABLE t(a, b)\nINSERT INTO t VALUES (1, 'x' || char(10) || 'ok')");
    assert_eq!([client.answer(), client.answer()], [["ok"]; 2]);
    assert_eq!(service.asked("SELECT a, b, NULL FROM t").answer(), ["1\t\"x\\nok\"\tNULL", "ok"]);
    assert_eq!(client.ask("SELECT * FROM missing"), ["error: no such table: missing"]);
    assert_eq!(service.open_file().query_row("SELECT a FROM t", [], |row| row.get(0)), Ok(1));
}

#[test]
fn no_client_leaves_a_transaction_open_or_fills_the_memory() {
    let service = Service::start(&[]);
    let mut client = service.asked("BEGIN IMMEDIATE");
    assert_eq!(client.answer(), ["error: each line is a transaction of its own"]);
    service.open_file().execute_batch("CREATE TABLE t(a)").unwrap();
    assert_eq!(client.ask("DROP TABLE t"), ["ok"]);
    assert_eq!(client.ask(&ENDLESS.replace("max(i)", "i")), ["error: more than 10000 rows"]);
}

#[test]
fn a_client_that_leaves_cancels_its_query_queued_or_running() {
    let service = Service::start(&[]);
    let [leaver, _stayer] = service.occupy();
    let mut queued = service.asked("CREATE TABLE never(a)");
    service.await_stats("2 running, 1 queued");
    queued.send("SELECT 'sent ahead'");
    drop(queued);
    service.await_stats("2 running, 0 queued, 1 cancelled");

    let mut next = service.asked("SELECT count(*) FROM sqlite_schema");
    service.await_stats("2 running, 1 queued");
    drop(leaver);
    assert_eq!(next.answer(), ["0", "ok"]);
    service.await_stats("1 running, 0 queued, 1 cancelled");
}

#[test]
fn each_worker_keeps_a_connection_of_its_own() {
    let service = Service::start(&[]);
    let [first, second] = service.occupy();
    // They are queued first, so that the first worker has the last before the second comes free.
    let mut queued = 0;
    let [mut create, mut select, _third] =
        ["CREATE TEMP TABLE mine(a)", "SELECT * FROM mine", ENDLESS].map(|query| {
            let client = service.asked(query);
            queued += 1;
            service.await_stats(&format!("2 running, {queued} queued"));
            client
        });
    drop(first);
    assert_eq!([create.answer(), select.answer()], [["ok"], ["ok"]]);
    drop(second);
    assert_eq!(service.asked("SELECT * FROM mine").answer(), ["error: no such table: mine"]);
}

#[test]
fn overload_gets_busy_while_the_workers_are_still_held() {
    let service = Service::start(&[("--wait-ms", "1000")]);
    let _held = service.occupy();
    // More than the queue holds.
    for mut client in [(); 12].map(|()| service.asked("SELECT 1")) {
        assert_eq!(client.answer(), ["busy"]);
    }
}

#[test]
fn a_query_is_interrupted_at_its_limit_even_before_its_first_step() {
    for limit in ["0", "20"] {
        let service = Service::start(&[("--run-ms", limit)]);
        let answer = service.asked(ENDLESS).answer();
        assert!(answer[0].starts_with("error: interrupted"), "{answer:?}");
    }
}

#[cfg(unix)]
#[test]
fn a_signal_lets_accepted_queries_finish_and_hangs_up_on_idle_clients() {
    let service = Service::start(&[]);
    let mut idle = service.asked("CREATE TABLE t(a)");
    assert_eq!(idle.answer(), ["ok"]);
    let (held, mut queued) = (service.occupy(), service.asked("INSERT INTO t VALUES (7)"));
    service.await_stats("2 running, 1 queued");

    service.signal();
    assert_eq!(idle.answer(), [""; 0]);
    drop(held);
    assert_eq!(queued.answer(), ["ok"]);
    assert_eq!(service.process.1.next(), "every connection is closed");
    assert_eq!(service.open_file().query_row("SELECT a FROM t", [], |row| row.get(0)), Ok(7));
    assert!(service.process.0.finish().status.success());
}

#[cfg(unix)]
#[test]
fn queries_that_outlast_the_grace_are_interrupted_and_answered() {
    let service = Service::start(&[("--grace-ms", "20")]);
    let (held, mut queued) = (service.occupy(), service.asked("SELECT 1"));
    service.await_stats("2 running, 1 queued");
    service.signal();
    assert_eq!(service.process.1.next(), "interrupting the queries that are left");
    for mut client in held {
        assert!(client.answer()[0].starts_with("error: interrupted"));
    }
    assert!(queued.answer()[0].contains("shut down"));
    assert!(service.process.0.finish().status.success());
}

#[test]
fn bad_options_and_files_are_errors() {
    let directory = TempDir::new().unwrap();
    let with = |file, args: &[&str]| run(example("database").arg(directory.child(file)).args(args));
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    with("db", &["--port", &port]).assert_failed_with("cannot listen on port");
    with("db", &["--wait-ms", "soon"]).assert_failed_with("soon");
    with("db", &["--public"]).assert_failed_with("usage: database");
    run(&mut example("database")).assert_failed_with("usage: database");

    with("missing/db", &[]).assert_failed_with("cannot open the database");
    fs::write(directory.child("text"), "no database").unwrap();
    with("text", &[]).assert_failed_with("not a database");
    assert_eq!(fs::read_to_string(directory.child("text")).unwrap(), "no database");
}
