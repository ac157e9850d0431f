//! Decimals of a fixed precision and scale. Nothing is ever rounded.

use tidemill_graph::plan::{Decimals, Digits, Type};

use crate::bad_record::shown;
use crate::decode::Flaw;

const MAX_PRECISION: u8 = 38;

/// The type, with a decimal for each field that `decimals` names.
pub fn with_decimals(record: &Type, decimals: &Decimals) -> Result<Type, String> {
    let mut record = record.clone();
    for (path, &Digits { precision, scale }) in decimals {
        let name = shown(path);
        if !(1..=MAX_PRECISION).contains(&precision) || scale > precision {
            return Err(format!(
                "the decimal {name} has a precision of {precision} and a scale of {scale}. \
                 Choose a precision from 1 to {MAX_PRECISION}, and a scale no greater"
            ));
        }
        match find(&mut record, "", path) {
            Some(it @ (Type::Decimal | Type::String | Type::Any | Type::Float | Type::Int { .. })) => {
                *it = Type::Decimal
            }
            Some(_) => return Err(format!("the field {name} cannot hold a decimal. Make it a number or a string")),
            None => return Err(format!("the records have no field {name} to write as a decimal. Check the name")),
        }
    }
    Ok(record)
}

fn find<'a>(of: &'a mut Type, here: &str, path: &str) -> Option<&'a mut Type> {
    match of {
        Type::Optional(inner) | Type::List(inner) | Type::Map(inner) => find(inner, here, path),
        _ if here == path => Some(of),
        Type::Record(fields) => fields.iter_mut().find_map(|it| find(&mut it.value, &path_of(here, &it.name), path)),
        Type::Tuple(members) => {
            (members.iter_mut().enumerate()).find_map(|(at, it)| find(it, &path_of(here, &member_name(at)), path))
        }
        _ => None,
    }
}

pub fn path_of(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.into() } else { format!("{parent}.{name}") }
}

/// What a tuple's member is called where it needs a name, as in Spark.
pub fn member_name(index: usize) -> String {
    format!("_{}", index + 1)
}

/// The number times ten to the power of the scale. `text` is that of a [`super::Datum::Decimal`].
pub fn unscaled(text: &str, Digits { precision, scale }: Digits) -> Result<i128, Flaw> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole.trim_start_matches(['+', '-']), fraction].concat();
    let significant = digits.trim_matches('0');
    if significant.is_empty() {
        return Ok(0);
    }
    let trailing_zeros = digits.len() - digits.trim_end_matches('0').len();
    let exponent = exponent.parse().unwrap_or(if exponent.starts_with('-') { i32::MIN } else { i32::MAX });
    let zeros = i64::from(exponent) + i64::from(scale) + trailing_zeros as i64 - fraction.len() as i64;
    let refusal = |problem| {
        Flaw::new(format!(
            "{} does not fit a decimal of precision {precision} and scale {scale}. {problem}",
            shown(text)
        ))
    };
    if zeros < 0 {
        return Err(refusal("Round it, or give the field a greater scale"));
    }
    let fits = significant.len() as i64 + zeros <= precision.min(MAX_PRECISION).into();
    let significant = significant.parse::<i128>().ok().filter(|_| fits);
    let magnitude = significant.ok_or_else(|| refusal("Give the field more digits before the point"))?;
    Ok(magnitude * 10_i128.pow(zeros as u32) * if text.starts_with('-') { -1 } else { 1 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_exact_or_refused() {
        let cents = |text| unscaled(text, Digits { precision: 5, scale: 2 }).map_err(Flaw::into_problem);
        for (text, wanted) in
            [("-1.5", -150), ("+999.990", 99_999), (".01", 1), ("1e2", 10_000), ("1200E-4", 12), ("-0.000e99", 0)]
        {
            assert_eq!(cents(text), Ok(wanted), "{text}");
        }
        for (text, remedy) in
            [("0.001", "Round"), ("1e-99999999999", "Round"), ("1000", "more digits"), ("1e99", "more digits")]
        {
            assert!(cents(text).unwrap_err().contains(remedy), "{text}");
        }
    }
}
