#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod connection;
mod table;

use std::error::Error;
use std::fmt;
use std::time::Duration;

use postgres::{Client, Config, NoTls};
use shiftwork_jobs::{JobRow, LoadedRow, Store, StoreError};

use crate::connection::{Connection, PATIENCE};

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// How long a connection may be silent before the system asks whether its peer is still there.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

/// The jobs' records in a PostgreSQL database, which any number of replicas may share.
///
/// Leases go by the server's clock. It keeps one connection, and makes a new one after a failure.
/// A call fails once it has waited three seconds for earlier ones, or five for its answer.
/// It may be made, used and dropped in async code.
pub struct PostgresStore(Connection);

impl PostgresStore {
    /// Connects without TLS, and makes the jobs' tables if the search path has none.
    ///
    /// `connection_string` is a URL such as `postgres://app:secret@db/app`, or pairs such as
    /// `host=db user=app`.
    ///
    /// # Errors
    ///
    /// If the string is malformed, the server cannot be reached or refuses, the database is not
    /// in UTF-8, or it has jobs in a newer format. No error shows the password.
    pub fn connect(connection_string: impl AsRef<str>) -> Result<Self, StoreError> {
        let mut config: Config = connection_string.as_ref().parse().map_err(without_its_text)?;
        // These end the wait of a call that has been given up on, and so free its thread.
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(PATIENCE / 2));
        config.tcp_user_timeout(config.get_tcp_user_timeout().copied().unwrap_or(KEEP_ALIVE));
        config.keepalives_idle(config.get_keepalives_idle().min(KEEP_ALIVE));
        Self::connect_with(move || config.connect(NoTls))
    }

    /// Like [`connect`](Self::connect), but calls `connect` for each connection, such as one with
    /// TLS or with a password that changes.
    ///
    /// ```no_run
    /// # use shiftwork_jobs_postgres::PostgresStore;
    /// # let tls = postgres::NoTls;
    /// // `tls` is a connector of postgres-native-tls or the like.
    /// let config: postgres::Config = "host=db user=app sslmode=require".parse()?;
    /// let store = PostgresStore::connect_with(move || config.connect(tls.clone()))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `connect` fails, or as for `connect`.
    pub fn connect_with<E: Into<Box<dyn Error + Send + Sync>>>(
        connect: impl Fn() -> Result<Client, E> + Send + Sync + 'static,
    ) -> Result<Self, StoreError> {
        let connection = Connection::new(move || {
            let mut client = connect().map_err(Into::into)?;
            table::prepare(&mut client)?;
            Ok(client)
        });
        connection.call(|_| Ok(()))?;
        Ok(Self(connection))
    }
}

impl Store for PostgresStore {
    fn load(&self, name: &str) -> Result<LoadedRow, StoreError> {
        let name = name.to_owned();
        self.0.read(move |client| table::load(client, &name))
    }

    fn save(&self, name: &str, row: &JobRow) -> Result<bool, StoreError> {
        let (name, row) = (name.to_owned(), row.clone());
        self.0.call(move |client| table::save(client, &name, &row))
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}

/// The parser quotes what it could not read, which may be a part of a password with a space in it.
fn without_its_text(error: postgres::Error) -> StoreError {
    let cause = error.source().map(ToString::to_string).unwrap_or_default();
    let cause = match cause {
        _ if cause.starts_with("invalid value for option") => &cause,
        _ if cause.starts_with("unknown option") => "it has an unknown option",
        _ => "it is neither a URL, such as postgres://user@host/database, nor pairs of key=value",
    };
    StoreError::new("cannot read the connection string", cause)
}
