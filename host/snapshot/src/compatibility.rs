//! Whether an operator can read what an earlier version of it stored.

use std::mem::discriminant;

use tidemill_graph::plan::{Codec, Contents, Field, Kind, State, Type};

use crate::ids::kind_name;

/// The reason why not, if it cannot.
type Verdict = Result<(), String>;

pub(crate) fn states(kind: &Kind) -> &[State] {
    match kind {
        Kind::Function(function) => &function.states,
        Kind::Process(process) => &process.states,
        _ => &[],
    }
}

/// States that `new` lacks are not its concern.
pub(crate) fn check(old: &Kind, new: &Kind) -> Verdict {
    match (old, new) {
        (Kind::Source(old), Kind::Source(new)) => {
            let same = discriminant(&old.connector) == discriminant(&new.connector)
                && discriminant(&old.format) == discriminant(&new.format);
            require(same, || "it reads another kind of input or format, so its positions mean nothing".into())?;
        }
        (Kind::Sink(old), Kind::Sink(new)) => {
            let same = discriminant(&old.connector) == discriminant(&new.connector);
            require(same, || "it writes to another kind of place".into())?;
        }
        (Kind::Process(old), Kind::Process(new)) => check_key(&old.key, &new.key, "its key")?,
        (Kind::Window(old), Kind::Window(new)) => {
            check_key(&old.key, &new.key, "its key")?;
            require(old.assigner == new.assigner, || {
                format!("its windows were {} and are now {}", shown(&old.assigner), shown(&new.assigner))
            })?;
            check_contents(&old.contents, &new.contents)?;
        }
        (Kind::IntervalJoin(old), Kind::IntervalJoin(new)) => {
            check_key(&old.key, &new.key, "its key")?;
            require((old.lower, old.upper) == (new.lower, new.upper), || {
                format!("its bounds were {} to {} ms, and are now {} to {}", old.lower, old.upper, new.lower, new.upper)
            })?;
            check_contents(&Contents::Join(old.rows.clone()), &Contents::Join(new.rows.clone()))?;
        }
        _ => require(discriminant(old) == discriminant(new), || {
            format!("it was of the kind {}, and is now of the kind {}", kind_name(old), kind_name(new))
        })?,
    }
    for new in states(new) {
        let Some(old) = states(old).iter().find(|old| old.name == new.name) else { continue };
        let what = format!("the state '{}'", new.name);
        require(old.kind == new.kind, || format!("{what} was {} and is now {}", shown(&old.kind), shown(&new.kind)))?;
        check_stored((old.codec, &old.value), (new.codec, &new.value), &what)?;
        if let Some((old, new)) = old.key.as_ref().zip(new.key.as_ref()) {
            check_key(old, new, &format!("the key of {what}"))?;
        }
    }
    Ok(())
}

fn check_contents(old: &Contents, new: &Contents) -> Verdict {
    match (old, new) {
        (Contents::Aggregate(old), Contents::Aggregate(new)) => {
            check_stored((old.codec, &old.value), (new.codec, &new.value), "its aggregate")
        }
        (Contents::Rows(old), Contents::Rows(new)) => {
            check_stored((old.codec, &old.value), (new.codec, &new.value), "its row")
        }
        (Contents::Join(old), Contents::Join(new)) => {
            let mut sides = old.iter().zip(new).zip(["its first input's row", "its second input's row"]);
            sides
                .try_for_each(|((old, new), what)| check_stored((old.codec, &old.value), (new.codec, &new.value), what))
        }
        _ => Err("it has changed between aggregating, keeping all rows and joining".into()),
    }
}

fn check_stored((old_codec, old): (Codec, &Type), (new_codec, new): (Codec, &Type), what: &str) -> Verdict {
    require(old_codec == new_codec, || {
        format!(
            "{what} was stored as {} by another language's SDK, and is now {}",
            shown(&old_codec),
            shown(&new_codec)
        )
    })?;
    check_value(old, new, what)
}

fn check_value(old: &Type, new: &Type, what: &str) -> Verdict {
    use Type::*;
    match (old, new) {
        (Any, _) | (_, Any) | (Int { .. }, Float) | (Enum(_), String) => Ok(()),
        (&Int { bits, signed }, &Int { bits: new_bits, signed: new_signed }) => {
            let widened = if signed == new_signed { bits <= new_bits } else { new_signed && bits < new_bits };
            require(widened, || changed(old, new, what))
        }
        (Enum(old), Enum(new)) => match old.iter().find(|variant| !new.contains(variant)) {
            Some(lost) => Err(format!("{what} can no longer be '{lost}'")),
            None => Ok(()),
        },
        (Optional(old), Optional(new)) | (List(old), List(new)) | (Map(old), Map(new)) => check_value(old, new, what),
        (_, Optional(new)) => check_value(old, new, what),
        (Tuple(old), Tuple(new)) if old.len() == new.len() => (old.iter().zip(new).enumerate())
            .try_for_each(|(place, (old, new))| check_value(old, new, &format!("member {place} of {what}"))),
        (Record(old), Record(new)) => new.iter().try_for_each(|field| check_field(old, field, what)),
        _ => require(old == new, || changed(old, new, what)),
    }
}

fn check_field(old: &[Field], new: &Field, within: &str) -> Verdict {
    let what = format!("the field '{}' of {within}", new.name);
    match old.iter().find(|old| old.name == new.name || new.aliases.contains(&old.name)) {
        Some(old) => check_value(&old.value, &new.value, &what),
        None => require(new.default || matches!(new.value, Type::Optional(_)), || {
            format!("{what} is new. Give it a default or make it optional, or if it was renamed give it an alias")
        }),
    }
}

/// A key's bytes must stay the same, and they hold neither widths nor names.
fn check_key(old: &Type, new: &Type, what: &str) -> Verdict {
    use Type::*;
    let members = |key: &Type| match key {
        Tuple(members) => Some(members.clone()),
        Record(fields) => Some(fields.iter().map(|field| field.value.clone()).collect()),
        _ => None,
    };
    match (old, new, members(old).zip(members(new))) {
        (.., Some((old, new))) if old.len() == new.len() => {
            old.iter().zip(&new).try_for_each(|(old, new)| check_key(old, new, &format!("a part of {what}")))
        }
        (.., Some(_)) | (Int { .. }, Float, _) => Err(changed(old, new, what)),
        (Optional(old), Optional(new), _) | (List(old), List(new), _) => check_key(old, new, what),
        (_, Optional(new), _) => check_key(old, new, what),
        _ => check_value(old, new, what),
    }
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

fn changed(old: &Type, new: &Type, what: &str) -> String {
    format!("{what} was {} and is now {}", type_name(old), type_name(new))
}

fn type_name(value: &Type) -> String {
    match value {
        Type::Int { bits, signed } => format!("{}{bits}", if *signed { "int" } else { "uint" }),
        Type::Optional(inner) => format!("an optional {}", type_name(inner)),
        Type::List(inner) => format!("a list of {}", type_name(inner)),
        Type::Map(inner) => format!("a map to {}", type_name(inner)),
        Type::Tuple(members) => format!("a tuple of {}", members.len()),
        Type::Record(fields) => format!("a record of {} fields", fields.len()),
        Type::Enum(_) => "an enum".into(),
        plain => shown(plain),
    }
}

fn shown(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default().replace('"', "")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn verdict(check: fn(&Type, &Type, &str) -> Verdict, old: &Value, new: Value) -> String {
        let parse = |value| serde_json::from_value(value).unwrap();
        check(&parse(old.clone()), &parse(new), "it").err().unwrap_or("ok".into())
    }

    fn int(bits: u8, signed: bool) -> Value {
        json!({"int": {"bits": bits, "signed": signed}})
    }

    #[test]
    fn fields_may_be_added_removed_widened_and_renamed() {
        let old = json!({"record": [{"name": "a", "type": int(32, false)}, {"name": "b", "type": "string"}]});
        let with = |field| verdict(check_value, &old, json!({"record": [field]}));
        assert_eq!(with(json!({"name": "a", "type": int(64, true)})), "ok");
        assert_eq!(with(json!({"name": "a", "type": {"optional": "float"}})), "ok");
        assert_eq!(with(json!({"name": "c", "type": "string", "aliases": ["b"]})), "ok");
        assert_eq!(with(json!({"name": "c", "type": "bool", "default": true})), "ok");
        assert_eq!(
            with(json!({"name": "a", "type": int(32, true)})),
            "the field 'a' of it was uint32 and is now int32"
        );
        assert_eq!(with(json!({"name": "b", "type": "float"})), "the field 'b' of it was string and is now float");
        assert!(with(json!({"name": "c", "type": "string"})).starts_with("the field 'c' of it is new"));
        assert_eq!(
            verdict(check_value, &json!({"optional": "bool"}), json!("bool")),
            "it was an optional bool and is now bool"
        );
    }

    #[test]
    fn a_key_keeps_its_shape() {
        let old = json!({"tuple": ["string", int(32, true)]});
        let field = |name, kind| json!({"name": name, "type": kind, "default": true});
        let (a, b) = (field("a", json!("string")), field("b", int(64, true)));
        assert_eq!(verdict(check_key, &old, json!({"record": [a, b]})), "ok");
        assert_eq!(verdict(check_key, &old, json!({"record": [b, a]})), "a part of it was string and is now int64");
        assert_eq!(
            verdict(check_key, &old, json!({"record": [a, b, a]})),
            "it was a tuple of 2 and is now a record of 3 fields"
        );
    }
}
