//! The columns that hold single values.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_buffer::i256;
use arrow_schema::{DataType, TimeUnit};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::schema::types::ColumnDescriptor;

use crate::decode::{Flaw, Scalar, Sort};

/// What a column holds, if that is supported, and the type to decode it as.
pub fn describe(inferred: &DataType, column: &ColumnDescriptor) -> (Option<Sort>, DataType) {
    use DataType::*;
    let sort = match (inferred, column.logical_type_ref(), column.converted_type()) {
        // Views share the page's bytes, so a long string in a dictionary is not copied for each row.
        (Utf8, Some(LogicalType::Json), _) | (Utf8, _, ConvertedType::JSON) => return (Some(Sort::Json), Utf8View),
        (Utf8, ..) | (Binary, Some(LogicalType::Enum), _) | (Binary, _, ConvertedType::ENUM) => {
            return (Some(Sort::Text), Utf8View);
        }
        (Binary, ..) => return (Some(Sort::Bytes), BinaryView),
        // Nanoseconds would overflow outside the years 1678 to 2261.
        (Timestamp(..), ..) if column.physical_type() == Physical::INT96 => {
            return (Some(Sort::Timestamp), Timestamp(TimeUnit::Microsecond, None));
        }
        (FixedSizeBinary(16), Some(LogicalType::Uuid), _) => Sort::Uuid,
        (FixedSizeBinary(_), ..) => Sort::Bytes,
        (Boolean, ..) => Sort::Bool,
        (Decimal128(_, 0..) | Decimal256(_, 0..), ..) => Sort::Decimal,
        (Timestamp(..), ..) => Sort::Timestamp,
        (Date32, ..) => Sort::Date,
        (Time32(_) | Time64(_), ..) => Sort::Time,
        _ if inferred.is_integer() => Sort::Int,
        _ if inferred.is_floating() => Sort::Float,
        _ => return (None, inferred.clone()),
    };
    (Some(sort), inferred.clone())
}

/// Visits the values of `rows`, none of which is null.
#[inline(always)]
pub fn each(
    sort: Sort,
    array: &dyn Array,
    mut rows: Range<usize>,
    mut visit: impl FnMut(Scalar<'_>) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    #[inline(always)]
    fn values<T: ArrowPrimitiveType>(array: &dyn Array, rows: Range<usize>) -> &[T::Native] {
        &array.as_primitive::<T>().values()[rows]
    }
    macro_rules! numbers {
        ($of:ty, |$value:ident| $scalar:expr) => {{
            for &$value in values::<$of>(array, rows) {
                visit($scalar)?;
            }
            Ok(())
        }};
    }
    use TimeUnit::*;
    match *array.data_type() {
        DataType::Int8 => numbers!(Int8Type, |it| Scalar::Int(it.into())),
        DataType::Int16 => numbers!(Int16Type, |it| Scalar::Int(it.into())),
        DataType::Int32 => numbers!(Int32Type, |it| Scalar::Int(it.into())),
        DataType::Int64 => numbers!(Int64Type, |it| Scalar::Int(it.into())),
        DataType::UInt8 => numbers!(UInt8Type, |it| Scalar::Int(it.into())),
        DataType::UInt16 => numbers!(UInt16Type, |it| Scalar::Int(it.into())),
        DataType::UInt32 => numbers!(UInt32Type, |it| Scalar::Int(it.into())),
        DataType::UInt64 => numbers!(UInt64Type, |it| Scalar::Int(it.into())),
        DataType::Float16 => numbers!(Float16Type, |it| Scalar::Float(it.to_f64())),
        DataType::Float32 => numbers!(Float32Type, |it| Scalar::Float(it.into())),
        DataType::Float64 => numbers!(Float64Type, |it| Scalar::Float(it)),
        DataType::Decimal128(_, scale) => {
            numbers!(Decimal128Type, |it| Scalar::Decimal(&i256::from_i128(it), scale as u8))
        }
        DataType::Decimal256(_, scale) => numbers!(Decimal256Type, |it| Scalar::Decimal(&it, scale as u8)),
        DataType::Timestamp(Millisecond, _) => {
            numbers!(TimestampMillisecondType, |it| Scalar::Timestamp(it.saturating_mul(1000)))
        }
        DataType::Timestamp(Microsecond, _) => numbers!(TimestampMicrosecondType, |it| Scalar::Timestamp(it)),
        DataType::Timestamp(Nanosecond, _) => {
            numbers!(TimestampNanosecondType, |it| Scalar::Timestamp(it.div_euclid(1000)))
        }
        DataType::Date32 => numbers!(Date32Type, |it| Scalar::Date(it.into())),
        DataType::Time32(Millisecond) => numbers!(Time32MillisecondType, |it| Scalar::Time(i64::from(it) * 1000)),
        DataType::Time64(Microsecond) => numbers!(Time64MicrosecondType, |it| Scalar::Time(it)),
        DataType::Time64(Nanosecond) => numbers!(Time64NanosecondType, |it| Scalar::Time(it / 1000)),
        DataType::Boolean => rows.try_for_each(|row| visit(Scalar::Bool(array.as_boolean().value(row)))),
        DataType::Utf8View if sort == Sort::Json => {
            rows.try_for_each(|row| visit(Scalar::Json(array.as_string_view().value(row))))
        }
        DataType::Utf8View => {
            let texts = array.as_string_view();
            for row in rows {
                visit(Scalar::Text(texts.value(row)))?;
            }
            Ok(())
        }
        DataType::BinaryView => rows.try_for_each(|row| visit(Scalar::Bytes(array.as_binary_view().value(row)))),
        DataType::FixedSizeBinary(_) => rows.try_for_each(|row| {
            let bytes = array.as_fixed_size_binary().value(row);
            visit(bytes.try_into().ok().filter(|_| sort == Sort::Uuid).map_or(Scalar::Bytes(bytes), Scalar::Uuid))
        }),
        ref other => Err(Flaw::new(format!("the column's type, {other}, is not supported"))),
    }
}
