use shiftwork_jobs_sqlite::*;

fn main() {
    SqliteStore::open("jobs.db").unwrap();
    let error = SqliteStore::open("Cargo.toml").unwrap_err();
    assert!(error.to_string().contains("not a database"));
}
