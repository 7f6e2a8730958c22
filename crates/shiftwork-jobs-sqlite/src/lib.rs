#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use rusqlite::{Connection, ErrorCode, ToSql, TransactionBehavior};
use shiftwork_jobs::store::{Loaded, Row, Store, StoreError};

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// How long a call waits for another process to release the file.
const PATIENCE: Duration = Duration::from_secs(5);

/// It reads the format too, since a newer release may take the file over while this one runs.
static LOAD: LazyLock<String> = LazyLock::new(|| {
    let columns = Vec::from_iter(Row::columns()).join(", ");
    format!(
        "SELECT version, {columns} FROM shiftwork_jobs_format LEFT JOIN shiftwork_jobs ON name = ?"
    )
});

static SAVE: LazyLock<String> = LazyLock::new(|| {
    let columns = Vec::from_iter(Row::columns());
    let (values, new) = (", ?".repeat(columns.len()), columns.join(", excluded."));
    let columns = columns.join(", ");
    format!(
        "INSERT INTO shiftwork_jobs (name, {columns}) VALUES (?{values}) ON CONFLICT (name) \
         DO UPDATE SET ({columns}) = (excluded.{new}) WHERE revision + 1 = excluded.revision"
    )
});

/// The jobs' records in a SQLite file, which the processes of one machine may share.
///
/// Leases go by that machine's wall clock. A call fails once it has waited five seconds for
/// another process to release the file.
pub struct SqliteStore {
    path: PathBuf,
    connection: Mutex<Connection>,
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
        match connect(&path) {
            Ok(connection) => Ok(Self { path, connection: Mutex::new(connection) }),
            Err(cause) => Err(StoreError::new(format_args!("cannot open {path:?}"), cause)),
        }
    }

    fn call<T>(&self, work: impl FnOnce(&Connection) -> Fallible<T>) -> Result<T, StoreError> {
        let connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let what = format_args!("cannot use {:?}", self.path);
        work(&connection).map_err(|cause| StoreError::new(what, cause))
    }
}

impl Store for SqliteStore {
    fn load(&self, name: &str) -> Result<Loaded, StoreError> {
        self.call(|connection| Ok(Loaded { row: load(connection, name)?, now: None }))
    }

    fn save(&self, name: &str, row: &Row) -> Result<bool, StoreError> {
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
    Row::check_format(connection.query_row(version, [], |found| found.get(0))?)?;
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
        let (integers, texts) = (Row::INTEGERS.join(" INTEGER, "), Row::TEXTS.join(" TEXT, "));
        transaction.execute_batch(&format!(
            "CREATE TABLE shiftwork_jobs_format (version INTEGER NOT NULL);
             INSERT INTO shiftwork_jobs_format VALUES ({format});
             CREATE TABLE shiftwork_jobs (name TEXT NOT NULL PRIMARY KEY, \
             revision INTEGER NOT NULL, {integers} INTEGER, {texts} TEXT);",
            format = Row::FORMAT
        ))?;
    }
    transaction.commit()
}

fn load(connection: &Connection, name: &str) -> Fallible<Option<Row>> {
    let mut statement = connection.prepare_cached(&LOAD)?;
    let mut rows = statement.query([name])?;
    let found = rows.next()?.ok_or("the table shiftwork_jobs_format is empty")?;
    Row::check_format(found.get(0)?)?;
    let Some(revision) = found.get(1)? else { return Ok(None) };
    let integers = (2..).take(Row::INTEGERS.len());
    let texts = (2 + Row::INTEGERS.len()..).take(Row::TEXTS.len());
    Ok(Some(Row {
        revision,
        integers: integers.map(|index| found.get(index)).collect::<Result<_, _>>()?,
        texts: texts.map(|index| found.get(index)).collect::<Result<_, _>>()?,
    }))
}
