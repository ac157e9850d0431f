//! The type of a sink's records, for sinks whose output has types of its own.

use serde_json::{Value, json};

use super::trace;
use crate::Record;

/// As [`trace::type_of`], but it knows other crates' dates and times, which serde shows as strings, by what they write.
pub fn type_of<T: Record>() -> Value {
    let mut described = json!(trace::type_of::<T>());
    if let Some(sample) = trace::loose_sample::<T>().and_then(|sample| serde_json::to_value(sample).ok()) {
        refine(&mut described, &sample);
    }
    described
}

fn refine(described: &mut Value, sample: &Value) {
    if described == "string" {
        match sample.as_str() {
            Some("2001-01-01") => *described = json!("date"),
            Some("2001-01-01T01:01:01" | "2001-01-01T01:01:01Z" | "2001-01-01T01:01:01+00:00") => {
                *described = json!("timestamp");
            }
            _ => {}
        }
    }
    let Some((kind, inner)) = described.as_object_mut().and_then(|kinds| kinds.iter_mut().next()) else { return };
    match (kind.as_str(), inner) {
        ("optional", inner) => refine(inner, sample),
        ("list", inner) => refine(inner, &sample[0]),
        ("map", inner) => sample.as_object().into_iter().flatten().for_each(|(_, value)| refine(inner, value)),
        ("tuple", Value::Array(members)) => {
            members.iter_mut().enumerate().for_each(|(place, member)| refine(member, &sample[place]));
        }
        ("record", Value::Array(fields)) => {
            for field in fields {
                let value = &sample[field["name"].as_str().unwrap_or_default()];
                refine(&mut field["type"], value);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde::{Deserialize, Serialize};

    use super::*;

    #[derive(Clone, Serialize, Deserialize)]
    #[serde(try_from = "String")]
    struct Day(String);

    impl TryFrom<String> for Day {
        type Error = chrono::ParseError;

        fn try_from(text: String) -> Result<Self, Self::Error> {
            text.parse::<chrono::NaiveDate>().map(|_| Self(text))
        }
    }

    #[test]
    fn a_string_that_holds_only_dates_is_a_date() {
        assert_eq!(
            type_of::<(String, Vec<Option<Day>>, Value)>(),
            json!({"tuple": ["string", {"list": {"optional": "date"}}, "any"]})
        );
    }
}
