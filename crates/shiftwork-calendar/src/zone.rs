//! From a zone's name to its rules, which may change while the program runs.

use std::sync::{Mutex, PoisonError};

use jiff::tz::{self, TimeZone, TimeZoneDatabase};

use crate::error::ScheduleError;
use crate::text;

pub(crate) struct Zone {
    name: String,
    last_found: Mutex<Rules>,
}

#[derive(Clone)]
pub(crate) struct Rules {
    pub(crate) zone: TimeZone,
    /// How often they have changed.
    pub(crate) revision: u64,
}

impl Zone {
    pub(crate) fn new(name: &str) -> Result<Self, ScheduleError> {
        // People write "America/New York".
        let name = text::words(name, "time zone")?.join("_");
        let last_found = Mutex::new(Rules { zone: find(&name, tz::db())?, revision: 0 });
        Ok(Self { name, last_found })
    }

    /// Today's rules. jiff answers from a cache, and looks at the file once in five minutes.
    pub(crate) fn rules(&self) -> Rules {
        let mut rules = self.last_found.lock().unwrap_or_else(PoisonError::into_inner);
        // While the zone data is missing, as in the middle of an update, the last rules hold.
        if let Ok(zone) = find(&self.name, tz::db())
            && zone != rules.zone
        {
            *rules = Rules { zone, revision: rules.revision + 1 };
        }
        rules.clone()
    }
}

fn find(name: &str, zones: &TimeZoneDatabase) -> Result<TimeZone, ScheduleError> {
    if name.eq_ignore_ascii_case("UTC") {
        return Ok(TimeZone::UTC);
    }
    if name.eq_ignore_ascii_case("local") {
        let local = TimeZone::try_system().map_err(|cause| {
            let cause = cause.to_string();
            ScheduleError(format!(
                "the system's time zone is not known: {cause:?}; \
                 name a zone, or check TZ and that tzdata is installed"
            ))
        })?;
        // jiff fills its cache of the system's zone from its cache of rules, so their ages add up.
        return Ok(local.iana_name().and_then(|name| zones.get(name).ok()).unwrap_or(local));
    }
    match zones.get(name) {
        // jiff answers to "Etc/Unknown" with a stand-in that acts like UTC.
        Ok(zone) if !zone.is_unknown() => Ok(zone),
        // These need no zone data either, but keep their names where there is some.
        _ if ["Etc/UTC", "GMT", "Z"].iter().any(|it| it.eq_ignore_ascii_case(name)) => {
            Ok(TimeZone::UTC)
        }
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
        for name in ["utc", "Etc/UTC", "GMT", "Z"] {
            assert_eq!(find(name, &TimeZoneDatabase::none()), Ok(TimeZone::UTC), "{name}");
        }
    }
}
