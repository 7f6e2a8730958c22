//! The systems whose cron lines we read, and how they lay a line out.

use crate::field::Field;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Cron,
    Spring,
    Quartz,
    Kubernetes,
}

impl Dialect {
    pub(crate) const ALL: [Self; 4] = [Self::Cron, Self::Spring, Self::Quartz, Self::Kubernetes];

    /// The words of a line as all seven fields, in the order of [`Field::ALL`].
    pub(crate) fn fields<'a>(self, words: &[&'a str]) -> Option<[&'a str; 7]> {
        let (before, after): (&[_], &[_]) = match (self, words.len()) {
            (Self::Cron | Self::Kubernetes, 5) => (&["0"], &["*"]),
            (Self::Spring | Self::Quartz, 6) => (&[], &["*"]),
            (Self::Quartz, 7) => (&[], &[]),
            _ => return None,
        };
        [before, words, after].concat().try_into().ok()
    }

    /// What [`Self::fields`] takes, for a message.
    pub(crate) fn layout(self) -> String {
        let names = |fields: &[Field]| Vec::from_iter(fields.iter().map(|it| it.name())).join(", ");
        match self {
            Self::Cron | Self::Kubernetes => format!("five fields ({})", names(&Field::ALL[1..6])),
            Self::Spring => format!("six fields ({})", names(&Field::ALL[..6])),
            Self::Quartz => format!("six fields ({}) and maybe a year", names(&Field::ALL[..6])),
        }
    }

    /// What a message calls a line.
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Cron => "a cron expression",
            Self::Spring => "a Spring expression",
            Self::Quartz => "a Quartz expression",
            Self::Kubernetes => "a Kubernetes expression",
        }
    }

    pub(crate) fn advice(self) -> &'static str {
        match self {
            Self::Cron => "`Schedule::cron` for a line from a crontab",
            Self::Spring => "`Schedule::spring` for a line from Spring",
            Self::Quartz => "`Schedule::quartz` for a line from Quartz",
            Self::Kubernetes => "`Schedule::kubernetes` for a line from Kubernetes",
        }
    }

    /// Whether a day must match both day fields, rather than either.
    pub(crate) fn needs_both(self, day_fields: [&str; 2]) -> bool {
        let is_every_day = |entry: &str| {
            let (range, step) = entry.split_once('/').unwrap_or((entry, "1"));
            matches!(range, "*" | "?") && step.trim_start_matches('0') == "1"
        };
        match self {
            Self::Cron => day_fields.iter().any(|field| field.starts_with(['*', '?'])),
            // In Quartz one of them is `?`, which matches any day.
            Self::Spring | Self::Quartz => true,
            Self::Kubernetes => day_fields.iter().flat_map(|it| it.split(',')).any(is_every_day),
        }
    }
}
