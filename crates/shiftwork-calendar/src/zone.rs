//! From a zone's name to its rules.

use jiff::tz::{TimeZone, TimeZoneDatabase};

use crate::error::ScheduleError;
use crate::text;

pub(crate) fn find(name: &str, zones: &TimeZoneDatabase) -> Result<TimeZone, ScheduleError> {
    // People write "America/New York".
    let name = text::words(name, "time zone")?.join("_");
    if name.eq_ignore_ascii_case("UTC") {
        return Ok(TimeZone::UTC);
    }
    if name.eq_ignore_ascii_case("local") {
        return TimeZone::try_system().map_err(|cause| {
            let cause = cause.to_string();
            ScheduleError(format!(
                "the system's time zone is not known: {cause:?}; \
                 name a zone, or check TZ and that tzdata is installed"
            ))
        });
    }
    match zones.get(&name) {
        // jiff answers to "Etc/Unknown" with a stand-in that acts like UTC.
        Ok(zone) if !zone.is_unknown() => Ok(zone),
        _ if zones.is_definitively_empty() => Err(ScheduleError(format!(
            "this system has no time zone data to find {name:?} in; install tzdata, or set TZDIR"
        ))),
        _ => Err(ScheduleError(format!(
            "unknown time zone {name:?}; use an IANA name such as Europe/Berlin, or UTC, or local"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_zone_data_is_not_called_an_unknown_zone() {
        let error = find("Europe/Berlin", &TimeZoneDatabase::none()).unwrap_err().to_string();
        assert!(error.starts_with(r#"this system has no time zone data to find "Europe/Berlin""#));
    }

    #[test]
    fn utc_needs_no_zone_data() {
        assert_eq!(find("utc", &TimeZoneDatabase::none()), Ok(TimeZone::UTC));
    }
}
