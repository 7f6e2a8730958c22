#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use rusqlite::{Connection, ErrorCode, ToSql, TransactionBehavior};
use shiftwork_blocking_queue::{ArrayQueue, BlockingQueue, Queue};
use shiftwork_jobs::{JobRow, LoadedRow, Store, StoreError};

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// How long a call waits for another process to release the file.
const PATIENCE: Duration = Duration::from_secs(5);

/// How long a call waits for this process's earlier ones.
const WAIT_FOR_TURN: Duration = Duration::from_secs(3);

/// Both statements look at the format, since a newer release may take the file over while this one runs.
static LOAD: LazyLock<String> = LazyLock::new(|| {
    let columns = Vec::from_iter(JobRow::columns()).join(", ");
    format!(
        "SELECT version, {columns} FROM shiftwork_jobs_format LEFT JOIN shiftwork_jobs ON name = ?"
    )
});

static SAVE: LazyLock<String> = LazyLock::new(|| {
    let columns = Vec::from_iter(JobRow::columns());
    let (values, new) = (", ?".repeat(columns.len()), columns.join(", excluded."));
    let columns = columns.join(", ");
    format!(
        "INSERT INTO shiftwork_jobs (name, {columns}) \
         SELECT ?{values} FROM shiftwork_jobs_format WHERE version = {format} ON CONFLICT (name) \
         DO UPDATE SET ({columns}) = (excluded.{new}) WHERE revision + 1 = excluded.revision",
        format = JobRow::FORMAT
    )
});

/// The jobs' records in a SQLite file, which the processes of one machine may share.
///
/// Leases go by that machine's wall clock. A call fails once it has waited three seconds for this
/// process's earlier ones, or five for another process to release the file. While the file is
/// missing every call fails, and one that takes its place is opened.
pub struct SqliteStore {
    path: PathBuf,
    /// The file's full path, unless `path` is one of SQLite's special names.
    file: Option<PathBuf>,
    /// A lock with a time limit: whoever has popped it has the turn.
    turn: ArrayQueue<Option<Open>>,
}

struct Open {
    connection: Connection,
    identity: u64,
}

impl SqliteStore {
    /// Opens the database at `path`, and makes the file and the jobs' tables if they are missing.
    ///
    /// It may be a database with other tables, whose settings then stay as they are. A new one
    /// gets a write-ahead log, so that no reader holds up the jobs.
    ///
    /// # Errors
    ///
    /// If the file cannot be opened or written, is no database, or has jobs in a newer format.
    /// It is then left as it was.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref().to_owned();
        let first = || -> Fallible<_> {
            let (connection, file) = (connect(&path)?, path.canonicalize().ok());
            let identity = file.as_deref().map_or(Ok(0), identity)?;
            Ok((Open { connection, identity }, file))
        };
        let (open, file) = first()
            .map_err(|cause| StoreError::new(format_args!("cannot open {path:?}"), cause))?;
        let turn = ArrayQueue::new(1);
        _ = turn.try_push(Some(open));
        Ok(Self { path, file, turn })
    }

    fn call<T>(&self, work: impl FnOnce(&Connection) -> Fallible<T>) -> Result<T, StoreError> {
        let answer = || {
            let turn = self.turn.pop_timeout(WAIT_FOR_TURN);
            let mut open = turn.map_err(|_| "it is busy with earlier calls")?;
            let answer = self.follow_file(&mut open).and_then(work);
            _ = self.turn.try_push(open);
            answer
        };
        answer().map_err(|cause| StoreError::new(format_args!("cannot use {:?}", self.path), cause))
    }

    /// SQLite goes on with a file that has been deleted, whose claims no new process would see.
    fn follow_file<'a>(&self, open: &'a mut Option<Open>) -> Fallible<&'a Connection> {
        if let Some(file) = &self.file {
            let identity = identity(file)?;
            open.take_if(|open| open.identity != identity);
            if open.is_none() {
                *open = Some(Open { connection: connect(file)?, identity });
            }
        }
        Ok(&open.as_ref().expect("it is closed only to be opened again").connection)
    }
}

impl Store for SqliteStore {
    fn load(&self, name: &str) -> Result<LoadedRow, StoreError> {
        self.call(|connection| Ok(LoadedRow { row: load(connection, name)?, now: None }))
    }

    fn save(&self, name: &str, row: &JobRow) -> Result<bool, StoreError> {
        let mut values: Vec<&dyn ToSql> = vec![&name, &row.revision];
        values.extend(row.integers.iter().map(|value| value as &dyn ToSql));
        values.extend(row.texts.iter().map(|value| value as &dyn ToSql));
        self.call(|connection| Ok(connection.prepare_cached(&SAVE)?.execute(&*values)? == 1))
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").field("path", &self.path).finish_non_exhaustive()
    }
}

#[cfg(unix)]
fn identity(file: &Path) -> io::Result<u64> {
    file.metadata().map(|it| std::os::unix::fs::MetadataExt::ino(&it))
}

/// Windows lets nobody delete or replace an open database.
#[cfg(not(unix))]
fn identity(_: &Path) -> io::Result<u64> {
    Ok(0)
}

fn connect(path: &Path) -> Fallible<Connection> {
    if path.as_os_str().is_empty() {
        // SQLite would take it for a temporary file, and every record would be lost at the exit.
        return Err("the path is empty".into());
    }
    if path.metadata().is_ok_and(|file| file.len() == 1) {
        // SQLite would take it for an empty one, and overwrite it.
        return Err("file is not a database".into());
    }
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(PATIENCE)?;

    // SQLite does not wait for a lock that two processes both try to raise, as a change of the
    // journal does.
    let deadline = Instant::now() + PATIENCE;
    let is_busy =
        |error: &rusqlite::Error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
    while let Err(error) = make_tables(&mut connection) {
        if !is_busy(&error) || Instant::now() > deadline {
            return Err(error.into());
        }
        thread::sleep(Duration::from_millis(5));
    }

    let version = "SELECT version FROM shiftwork_jobs_format";
    JobRow::check_format(connection.query_row(version, [], |found| found.get(0))?)?;
    if connection.is_readonly("main")? {
        return Err("it is read-only".into());
    }
    Ok(connection)
}

fn make_tables(connection: &mut Connection) -> rusqlite::Result<()> {
    let has = |connection: &Connection, pattern: &str| {
        connection.prepare("SELECT 1 FROM sqlite_master WHERE name GLOB ?")?.exists([pattern])
    };
    if has(connection, "shiftwork_jobs_format")? {
        return Ok(());
    }
    if !has(connection, "*")? {
        connection.pragma_update(None, "journal_mode", "WAL")?;
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if !has(&transaction, "shiftwork_jobs_format")? {
        let (integers, texts) =
            (JobRow::INTEGERS.join(" INTEGER, "), JobRow::TEXTS.join(" TEXT, "));
        transaction.execute_batch(&format!(
            "CREATE TABLE shiftwork_jobs_format (version INTEGER PRIMARY KEY);
             INSERT INTO shiftwork_jobs_format VALUES ({format});
             CREATE TABLE shiftwork_jobs (name TEXT NOT NULL PRIMARY KEY, \
             revision INTEGER NOT NULL, {integers} INTEGER, {texts} TEXT);",
            format = JobRow::FORMAT
        ))?;
    }
    transaction.commit()
}

fn load(connection: &Connection, name: &str) -> Fallible<Option<JobRow>> {
    let mut statement = connection.prepare_cached(&LOAD)?;
    let mut rows = statement.query([name])?;
    let found = rows.next()?.ok_or("the table shiftwork_jobs_format is empty")?;
    JobRow::check_format(found.get(0)?)?;
    let Some(revision) = found.get(1)? else { return Ok(None) };
    let integers = (2..).take(JobRow::INTEGERS.len());
    let texts = (2 + JobRow::INTEGERS.len()..).take(JobRow::TEXTS.len());
    Ok(Some(JobRow {
        revision,
        integers: integers.map(|index| found.get(index)).collect::<Result<_, _>>()?,
        texts: texts.map(|index| found.get(index)).collect::<Result<_, _>>()?,
    }))
}
