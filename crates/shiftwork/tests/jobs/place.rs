//! Where a test's records are: in memory, in a file of its own, or in a schema of its own.

use std::env;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use postgres::{Client, NoTls};
use shiftwork::jobs::{MemoryStore, PostgresStore, SqliteStore, Store, StoreError};
use temp_dir::TempDir;

pub(crate) enum Place {
    Memory(MemoryStore),
    Sqlite { file: PathBuf, _folder: Option<TempDir> },
    Postgres(String),
}

impl Place {
    pub(crate) fn memory() -> Self {
        Self::Memory(MemoryStore::new())
    }

    pub(crate) fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self::Sqlite { file: folder.child("jobs.db"), _folder: Some(folder) }
    }

    pub(crate) fn postgres() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let schema = format!("test_{}_{}", std::process::id(), COUNT.fetch_add(1, Relaxed));
        let place = Self::Postgres(format!("{} options=-csearch_path={schema}", server()));
        place.execute(&format!("CREATE SCHEMA {schema}"));
        place
    }

    /// How another process finds this place.
    pub(crate) fn address(&self) -> String {
        match self {
            Self::Memory(_) => panic!("no other process can see memory"),
            Self::Sqlite { file, .. } => file.to_str().unwrap().to_owned(),
            Self::Postgres(address) => address.clone(),
        }
    }

    pub(crate) fn at(address: String) -> Self {
        if address.ends_with(".db") {
            return Self::Sqlite { file: address.into(), _folder: None };
        }
        Self::Postgres(address)
    }

    pub(crate) fn open(&self) -> Result<Box<dyn Store>, StoreError> {
        Ok(match self {
            Self::Memory(store) => Box::new(store.clone()),
            Self::Sqlite { file, .. } => Box::new(SqliteStore::open(file)?),
            Self::Postgres(address) => Box::new(PostgresStore::connect(address)?),
        })
    }

    /// Runs `sql` on a connection of its own, which lasts as long as what is returned.
    pub(crate) fn execute(&self, sql: &str) -> Box<dyn Send> {
        if let Self::Postgres(address) = self {
            let mut client = Client::connect(address, NoTls).unwrap();
            client.batch_execute(sql).unwrap();
            return Box::new(client);
        }
        let connection = rusqlite::Connection::open(self.address()).unwrap();
        connection.execute_batch(sql).unwrap();
        Box::new(connection)
    }

    pub(crate) fn number(&self, query: &str) -> i64 {
        if let Self::Postgres(address) = self {
            return Client::connect(address, NoTls).unwrap().query_one(query, &[]).unwrap().get(0);
        }
        let connection = rusqlite::Connection::open(self.address()).unwrap();
        connection.query_row(query, [], |row| row.get(0)).unwrap()
    }
}

/// The connection string of the throw-away server.
pub(crate) fn server() -> String {
    env::var("SHIFTWORK_TEST_POSTGRES").expect("`cargo xtask postgres` runs this test")
}
