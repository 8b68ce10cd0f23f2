//! How a figure that has changed is shown.

use flarewalk_query::{Change, Unit};
use serde_json::{Value, json};

pub(super) fn change_json(change: Change, unit: Unit) -> Value {
    let unit = unit.suffix();
    json!({
        format!("before_{unit}"): change.before,
        format!("after_{unit}"): change.after,
        format!("change_{unit}"): change.delta().clamp(i64::MIN.into(), i64::MAX.into()) as i64,
        format!("noise_{unit}"): change.noise,
        "change_percent": change.percent(),
        "within_noise": change.is_noise(),
    })
}

pub(super) fn signed(change: Change, unit: Unit) -> String {
    let sign = if change.delta() < 0 { '-' } else { '+' };
    format!("{sign}{}", unit.show(change.before.abs_diff(change.after)))
}

pub(super) fn relative(change: Change) -> String {
    match change.percent() {
        None => "new".to_owned(),
        Some(_) if change.after == 0 => "gone".to_owned(),
        Some(percent) => format!("{percent:+.1}%"),
    }
}
