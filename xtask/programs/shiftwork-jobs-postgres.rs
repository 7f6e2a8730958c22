use shiftwork_jobs_postgres::*;

fn main() {
    // No server has its socket in this project's folder.
    let here = std::env::current_dir().unwrap();
    let error = PostgresStore::connect(format!("host='{}' user=app", here.display())).unwrap_err();
    assert!(error.to_string().contains("error connecting"));
}
