//! The columns that a sink's record type gives, and the way from a guest's values into them.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, ListArray, MapArray, PrimitiveArray, RecordBatch,
    StringArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{self, SchemaDescriptor, TypePtr};
use tidemill_graph::plan::{Codec, Decimals, Digits, Type};

use crate::bad_record::shown;
use crate::decode::Flaw;
use crate::encode::decimal::{member_name, path_of, unscaled, with_decimals};
use crate::encode::{Datum, ValueReader, is_nullable};

pub struct Table {
    pub reader: ValueReader,
    pub schema: SchemaRef,
    pub stored: SchemaDescriptor,
    /// The place of each column among the record's fields.
    places: Vec<usize>,
}

impl Table {
    /// The fields in `partition_by` are left out, since the folders' names hold them.
    pub fn new(record: &Type, codec: Codec, decimals: &Decimals, partition_by: &[String]) -> Result<Self, String> {
        let record = with_decimals(record, decimals)?;
        if !matches!(record, Type::Record(_) | Type::Tuple(_)) {
            return Err("Parquet needs records whose fields are known, and these are not. Write a record type".into());
        }
        let mut planner = Planner { decimals, is_json: Vec::new() };
        let mut members = members(&record);
        let is_field = |name: &String| matches!(record, Type::Record(_)) && members.iter().any(|it| it.0 == *name);
        if let Some(unknown) = partition_by.iter().find(|name| !is_field(name)) {
            return Err(format!("the records have no field {} to partition by. Check the name", shown(unknown)));
        }
        let places = (0..members.len()).filter(|&place| !partition_by.contains(&members[place].0)).collect();
        members.retain(|(name, _)| !partition_by.contains(name));
        if members.is_empty() {
            return Err("Parquet needs a field that is not a partition's. Add one".into());
        }
        let schema = Arc::new(Schema::new(planner.fields(&members, "")?));
        let stored = ArrowSchemaConverter::new().convert(&schema);
        let stored = stored.and_then(|it| mark_json(&it.root_schema_ptr(), &mut planner.is_json.into_iter()));
        let stored =
            SchemaDescriptor::new(stored.map_err(|error| format!("Parquet cannot hold the records: {error}"))?);
        Ok(Self { reader: ValueReader::new(record, codec), schema, stored, places })
    }

    pub fn batch(&self, rows: &[Datum<'_>]) -> Result<RecordBatch, Flaw> {
        let columns = columns(self.schema.fields(), self.places.iter().copied(), &rows.iter().collect::<Vec<_>>())?;
        RecordBatch::try_new(self.schema.clone(), columns).map_err(refused)
    }
}

fn members(of: &Type) -> Vec<(String, &Type)> {
    match of {
        Type::Record(fields) => fields.iter().map(|field| (field.name.clone(), &field.value)).collect(),
        Type::Tuple(members) => members.iter().enumerate().map(|(at, member)| (member_name(at), member)).collect(),
        _ => Vec::new(),
    }
}

struct Planner<'a> {
    decimals: &'a Decimals,
    /// For each of the file's columns.
    is_json: Vec<bool>,
}

impl Planner<'_> {
    fn fields(&mut self, members: &[(String, &Type)], path: &str) -> Result<Fields, String> {
        members.iter().map(|(name, of)| self.field(name, of, &path_of(path, name))).collect()
    }

    fn field(&mut self, name: &str, of: &Type, path: &str) -> Result<Field, String> {
        let data_type = match *of {
            Type::Optional(ref inner) => return Ok(self.field(name, inner, path)?.with_nullable(true)),
            Type::Bool => DataType::Boolean,
            Type::Int { bits: ..=8, signed } => {
                if signed {
                    DataType::Int8
                } else {
                    DataType::UInt8
                }
            }
            Type::Int { bits: ..=16, signed } => {
                if signed {
                    DataType::Int16
                } else {
                    DataType::UInt16
                }
            }
            Type::Int { bits: ..=32, signed } => {
                if signed {
                    DataType::Int32
                } else {
                    DataType::UInt32
                }
            }
            Type::Int { signed, .. } => {
                if signed {
                    DataType::Int64
                } else {
                    DataType::UInt64
                }
            }
            Type::Float => DataType::Float64,
            Type::Decimal => {
                let Digits { precision, scale } = self.decimals.get(path).copied().unwrap_or_default();
                DataType::Decimal128(precision, scale as i8)
            }
            Type::String | Type::Enum(_) | Type::Any => DataType::Utf8,
            Type::Bytes => DataType::Binary,
            Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Type::Date => DataType::Date32,
            Type::List(ref element) => DataType::List(self.field("element", element, path)?.into()),
            Type::Map(ref value) => {
                let halves = vec![self.field("key", &Type::String, path)?, self.field("value", value, path)?];
                DataType::Map(Field::new_struct("key_value", halves, false).into(), false)
            }
            Type::Record(_) | Type::Tuple(_) => match &members(of)[..] {
                [] => {
                    return Err(format!("the field {} is empty, which Parquet cannot hold. Leave it out", shown(path)));
                }
                members => DataType::Struct(self.fields(members, path)?),
            },
        };
        if !data_type.is_nested() {
            self.is_json.push(*of == Type::Any);
        }
        Ok(Field::new(name, data_type, is_nullable(of)))
    }
}

/// Says which strings are JSON, for which Arrow's own types have no word.
fn mark_json(part: &TypePtr, is_json: &mut impl Iterator<Item = bool>) -> Result<TypePtr, ParquetError> {
    let info = part.get_basic_info();
    if part.is_group() {
        let fields = part.get_fields().iter().map(|field| mark_json(field, is_json)).collect::<Result<_, _>>()?;
        return Ok(Arc::new(types::Type::GroupType { basic_info: info.clone(), fields }));
    }
    if is_json.next() != Some(true) {
        return Ok(part.clone());
    }
    let text =
        types::Type::primitive_type_builder(part.name(), Physical::BYTE_ARRAY).with_repetition(info.repetition());
    text.with_logical_type(Some(LogicalType::Json)).build().map(Arc::new)
}

type Datums<'a> = [&'a Datum<'a>];

fn refused(error: ArrowError) -> Flaw {
    Flaw::new(error.to_string())
}

fn columns(fields: &Fields, places: impl Iterator<Item = usize>, rows: &Datums<'_>) -> Result<Vec<ArrayRef>, Flaw> {
    let column = |(field, place): (&FieldRef, usize)| {
        let cells = rows.iter().map(|row| if let Datum::Record(cells) = row { &cells[place] } else { &Datum::Null });
        array(field.data_type(), &cells.collect::<Vec<_>>()).map_err(|flaw| flaw.in_field(field.name()))
    };
    fields.iter().zip(places).map(column).collect()
}

/// The datums are of the type that `of` was made from, or are null.
fn array(of: &DataType, datums: &Datums<'_>) -> Result<ArrayRef, Flaw> {
    let nulls = || Some(datums.iter().map(|datum| !matches!(datum, Datum::Null)).collect::<NullBuffer>());
    let lengths = || {
        OffsetBuffer::from_lengths(datums.iter().map(|datum| match datum {
            Datum::List(elements) => elements.len(),
            Datum::Map(entries) => entries.len(),
            _ => 0,
        }))
    };
    macro_rules! each {
        ($pattern:pat => $value:expr) => {
            datums.iter().map(|&datum| if let $pattern = datum { Some($value) } else { None })
        };
    }
    Ok(match of {
        DataType::Boolean => Arc::new(each!(Datum::Bool(it) => *it).collect::<BooleanArray>()),
        DataType::Int8 => integers::<Int8Type>(of, datums),
        DataType::Int16 => integers::<Int16Type>(of, datums),
        DataType::Int32 => integers::<Int32Type>(of, datums),
        DataType::Int64 => integers::<Int64Type>(of, datums),
        DataType::UInt8 => integers::<UInt8Type>(of, datums),
        DataType::UInt16 => integers::<UInt16Type>(of, datums),
        DataType::UInt32 => integers::<UInt32Type>(of, datums),
        DataType::UInt64 => integers::<UInt64Type>(of, datums),
        DataType::Date32 => integers::<Date32Type>(of, datums),
        DataType::Timestamp(..) => integers::<TimestampMicrosecondType>(of, datums),
        DataType::Float64 => Arc::new(each!(Datum::Float(it) => *it).collect::<PrimitiveArray<Float64Type>>()),
        &DataType::Decimal128(precision, scale) => {
            let numbers = each!(Datum::Decimal(text) => unscaled(text, Digits { precision, scale: scale as u8 }));
            let numbers: PrimitiveArray<Decimal128Type> = numbers.map(Option::transpose).collect::<Result<_, _>>()?;
            Arc::new(numbers.with_data_type(of.clone()))
        }
        DataType::Binary => Arc::new(each!(Datum::Bytes(it) => it).collect::<BinaryArray>()),
        DataType::List(element) => {
            let elements: Vec<_> = each!(Datum::List(it) => it).flatten().flatten().collect();
            let elements = array(element.data_type(), &elements)?;
            Arc::new(ListArray::try_new(element.clone(), lengths(), elements, nulls()).map_err(refused)?)
        }
        DataType::Map(entry, _) if let DataType::Struct(halves) = entry.data_type() => {
            let entries = || each!(Datum::Map(it) => it).flatten().flatten();
            let keys = Arc::new(entries().map(|(key, _)| Some(key)).collect::<StringArray>());
            let values = array(halves[1].data_type(), &entries().map(|(_, value)| value).collect::<Vec<_>>())?;
            let entries = StructArray::try_new(halves.clone(), vec![keys, values], None).map_err(refused)?;
            Arc::new(MapArray::try_new(entry.clone(), lengths(), entries, nulls(), false).map_err(refused)?)
        }
        DataType::Struct(fields) => {
            Arc::new(StructArray::try_new(fields.clone(), columns(fields, 0.., datums)?, nulls()).map_err(refused)?)
        }
        _ => {
            let texts = datums.iter().map(|datum| match datum {
                Datum::String(text) => Some(&**text),
                Datum::Json(text) => Some(&**text),
                _ => None,
            });
            Arc::new(texts.collect::<StringArray>())
        }
    })
}

fn integers<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(of: &DataType, datums: &Datums<'_>) -> ArrayRef {
    let numbers = datums.iter().map(|datum| match **datum {
        Datum::Int(number) => T::Native::try_from(number).ok(),
        Datum::Timestamp(number) | Datum::Date(number) => T::Native::try_from(number.into()).ok(),
        _ => None,
    });
    Arc::new(numbers.collect::<PrimitiveArray<T>>().with_data_type(of.clone()))
}
