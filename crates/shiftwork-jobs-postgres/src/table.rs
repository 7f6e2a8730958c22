//! The statements. Each stands alone, so that no client can stall while it holds a lock.

use std::sync::LazyLock;

use postgres::Client;
use postgres::types::{ToSql, Type};
use shiftwork_jobs::{JobRow, LoadedRow};

use crate::Fallible;
use crate::connection::PATIENCE;

/// Both statements look at the format, since a newer release may take the table over while this one runs.
static LOAD: LazyLock<String> = LazyLock::new(|| {
    let columns = Vec::from_iter(JobRow::columns()).join(", ");
    format!(
        "SELECT version, clock_timestamp(), {columns} \
         FROM shiftwork_jobs_format LEFT JOIN shiftwork_jobs ON name = $1"
    )
});

static SAVE: LazyLock<String> = LazyLock::new(|| {
    let columns = Vec::from_iter(JobRow::columns());
    let values = String::from_iter((2..).take(columns.len()).map(|index| format!(", ${index}")));
    let (columns, new) = (columns.join(", "), columns.join(", excluded."));
    format!(
        "INSERT INTO shiftwork_jobs AS stored (name, {columns}) \
         SELECT $1{values} FROM shiftwork_jobs_format WHERE version = {format} \
         ON CONFLICT (name) DO UPDATE SET ({columns}) = (excluded.{new}) \
         WHERE stored.revision + 1 = excluded.revision",
        format = JobRow::FORMAT
    )
});

/// Sets a new connection up, and makes the tables if they are missing.
pub(crate) fn prepare(client: &mut Client) -> Fallible<()> {
    // The server gives up first, with a better message, and so frees the connection. At a stricter
    // level of isolation, losing the race for a claim would be an error.
    let limit = (PATIENCE * 4 / 5).as_millis();
    client.batch_execute(&format!(
        "SET statement_timeout = {limit}; SET default_transaction_isolation = 'read committed'"
    ))?;

    let encoding: String = client.query_typed_one("SHOW server_encoding", &[])?.try_get(0)?;
    if !["UTF8", "SQL_ASCII"].contains(&&*encoding) {
        return Err(format!("the database is in {encoding}, and jobs' texts need UTF8").into());
    }
    if !has_tables(client)? {
        // One batch is one transaction. Of those who race here, all but one fail once it is done.
        let (integers, texts) = (JobRow::INTEGERS.join(" bigint, "), JobRow::TEXTS.join(" text, "));
        let made = client.batch_execute(&format!(
            "CREATE TABLE shiftwork_jobs_format (version bigint PRIMARY KEY);
             INSERT INTO shiftwork_jobs_format VALUES ({format});
             CREATE TABLE shiftwork_jobs (name text PRIMARY KEY, \
             revision bigint NOT NULL, {integers} bigint, {texts} text)",
            format = JobRow::FORMAT
        ));
        if !has_tables(client)? {
            made?;
        }
    }
    let version = client.query_typed_one("SELECT version FROM shiftwork_jobs_format", &[])?;
    Ok(JobRow::check_format(version.try_get(0)?)?)
}

fn has_tables(client: &mut Client) -> Fallible<bool> {
    let query = "SELECT to_regclass('shiftwork_jobs_format') IS NOT NULL";
    Ok(client.query_typed_one(query, &[])?.try_get(0)?)
}

pub(crate) fn load(client: &mut Client, name: &str) -> Fallible<LoadedRow> {
    let found = client.query_typed_one(&LOAD, &[(&name, Type::TEXT)])?;
    JobRow::check_format(found.try_get(0)?)?;
    let now = Some(found.try_get(1)?);
    let Some(revision) = found.try_get(2)? else { return Ok(LoadedRow { row: None, now }) };
    let integers = JobRow::INTEGERS.iter().map(|column| found.try_get(column));
    let texts = JobRow::TEXTS.iter().map(|column| found.try_get(column));
    let (integers, texts) = (integers.collect::<Result<_, _>>()?, texts.collect::<Result<_, _>>()?);
    Ok(LoadedRow { row: Some(JobRow { revision, integers, texts }), now })
}

pub(crate) fn save(client: &mut Client, name: &str, row: &JobRow) -> Fallible<bool> {
    let mut values: Vec<(&(dyn ToSql + Sync), _)> =
        vec![(&name, Type::TEXT), (&row.revision, Type::INT8)];
    values.extend(row.integers.iter().map(|value| (value as _, Type::INT8)));
    values.extend(row.texts.iter().map(|value| (value as _, Type::TEXT)));
    Ok(client.execute_typed(&SAVE, &values)? == 1)
}
