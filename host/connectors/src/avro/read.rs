//! Resolves a writer's schema against the job's type, and reads values by the result into a typed frame.

use super::input::Input;
use super::schema::{Id, Leaf, Shape, Shapes, Steps};
use crate::decode::schema::{Field, Kind, Node};
use crate::decode::{Ceiling, Columns, Flaw, Scalar, Sort, match_fields};

/// With the flaw that one may hold.
const STEP_BYTES: usize = 128;

pub struct Resolved {
    shapes: Shapes,
    root: Step,
    steps: usize,
}

/// How a part of the schema fills a part of the type.
enum Step {
    Null,
    Leaf(Leaf),
    Enum(Vec<String>),
    Json(Id),
    /// A branch that does not fit is refused only when a value takes it.
    Union(Vec<Result<Step, Flaw>>),
    List(Box<Step>),
    Map(Box<Step>),
    Tuple(Vec<Step>),
    Record {
        members: Vec<Member>,
        absent: Vec<usize>,
    },
}

enum Member {
    Field(usize, Step),
    Skipped(Id),
}

impl Resolved {
    pub fn new(shapes: Shapes, id: u32, node: &Node) -> Result<Self, Flaw> {
        let mut resolver =
            Resolver { shapes: &shapes, name: format!("the writer's schema {id}"), steps: Steps::default() };
        let root = resolver.step(shapes.root, node)?;
        resolver.steps.take(0)?;
        let steps = resolver.steps.0;
        Ok(Self { shapes, root, steps })
    }

    pub fn footprint(&self) -> usize {
        self.shapes.footprint + self.steps * STEP_BYTES
    }

    pub fn push(&self, node: &Node, bytes: &[u8], columns: &mut Columns, ceiling: Ceiling) -> Result<(), Flaw> {
        let mut input = Input::new(&self.shapes, bytes);
        Target { columns, ceiling }.push(&self.root, node, &mut input)?;
        input.end()
    }
}

struct Resolver<'a> {
    shapes: &'a Shapes,
    name: String,
    steps: Steps,
}

impl Resolver<'_> {
    fn step(&mut self, id: Id, node: &Node) -> Result<Step, Flaw> {
        self.steps.take(1)?;
        let shapes = self.shapes;
        Ok(match (&shapes[id], &node.present().kind) {
            (Shape::Null, _) => Step::Null,
            (Shape::Union(branches), _) => {
                self.steps.take(branches.len())?;
                let steps: Vec<_> = branches.iter().map(|&branch| self.step(branch, node)).collect();
                let fits = steps.iter().any(|step| !matches!(step, Ok(Step::Null) | Err(_)));
                if let Some(flaw) = steps.iter().find_map(|step| step.as_ref().err()).filter(|_| !fits) {
                    return Err(flaw.clone());
                }
                Step::Union(steps)
            }
            (_, Kind::Any) => Step::Json(id),
            (Shape::Leaf(leaf), _) if node.takes(leaf.sort()) => Step::Leaf(*leaf),
            (Shape::Enum(symbols), _) if node.takes(Sort::Text) => {
                self.steps.take(symbols.len())?;
                Step::Enum(symbols.clone())
            }
            (Shape::Array(element), Kind::List(wanted)) => Step::List(Box::new(self.step(*element, wanted)?)),
            (Shape::Map(value), Kind::Map(wanted)) => Step::Map(Box::new(self.step(*value, wanted)?)),
            (Shape::Record(members), Kind::Tuple(wanted)) if members.len() == wanted.len() => {
                let steps = members.iter().zip(wanted).map(|(member, wanted)| {
                    self.step(member.shape, wanted).map_err(|flaw| flaw.in_field(&member.name))
                });
                Step::Tuple(steps.collect::<Result<_, _>>()?)
            }
            (Shape::Record(members), Kind::Record(fields)) => self.record(members, fields)?,
            (shape, _) => return Err(node.refuse(&self.name, shape.plural())),
        })
    }

    fn record(&mut self, written: &[super::schema::Member], fields: &[Field]) -> Result<Step, Flaw> {
        self.steps.take(written.len() + fields.len())?;
        let names: Vec<_> = written.iter().map(|member| member.name.as_str()).collect();
        let mut members: Vec<_> = written.iter().map(|member| Member::Skipped(member.shape)).collect();
        let mut absent = Vec::new();
        for (index, (field, place)) in fields.iter().zip(match_fields(fields, &names)?).enumerate() {
            match place {
                Some(place) => {
                    let step = self.step(written[place].shape, &field.value);
                    members[place] = Member::Field(index, step.map_err(|flaw| flaw.in_field(&field.name))?);
                }
                None if field.is_required() => return Err(field.missing_from(&self.name, &names)),
                None => absent.push(index),
            }
        }
        Ok(Step::Record { members, absent })
    }
}

impl Step {
    /// Itself, or the branch of its union that the value takes.
    fn chosen(&self, input: &mut Input<'_>) -> Result<&Self, Flaw> {
        match self {
            Self::Union(branches) => input.choice(branches)?.as_ref().map_err(Flaw::clone),
            _ => Ok(self),
        }
    }
}

struct Target<'a> {
    columns: &'a mut Columns,
    ceiling: Ceiling,
}

impl Target<'_> {
    fn push(&mut self, step: &Step, node: &Node, input: &mut Input<'_>) -> Result<(), Flaw> {
        match step.chosen(input)? {
            Step::Null => node.push_null(self.columns)?,
            step => self.push_present(step, node, input)?,
        }
        self.ceiling.check(self.columns, 0)
    }

    fn push_field(&mut self, step: &Step, field: &Field, input: &mut Input<'_>) -> Result<(), Flaw> {
        match step.chosen(input)? {
            Step::Null => field.push_null(self.columns),
            step => {
                field.mark_given(self.columns);
                self.push_present(step, &field.value, input)
            }
        }
    }

    fn push_present(&mut self, step: &Step, node: &Node, input: &mut Input<'_>) -> Result<(), Flaw> {
        let node = node.mark_present(1, self.columns);
        match (step, &node.kind) {
            (Step::Leaf(leaf), _) => input.scalar(*leaf, |value| node.push_scalar(value, self.columns))?,
            (Step::Enum(symbols), _) => {
                node.push_scalar(Scalar::Text(input.choice::<String>(symbols)?), self.columns)?
            }
            (Step::Json(shape), _) => {
                let mut json = Vec::new();
                input.write_json(*shape, 0, &mut json, &|json| self.ceiling.check(self.columns, json.len()))?;
                self.columns.push_blob(node.column, &json);
            }
            (Step::List(step), Kind::List(element)) => {
                let count =
                    input.elements(|input, at| self.push(step, element, input).map_err(|flaw| flaw.in_element(at)))?;
                self.columns.push_end(node.column, count);
            }
            (Step::Map(step), Kind::Map(value)) => {
                let count = input.elements(|input, _| {
                    let key = input.string()?;
                    self.columns.push_blob(node.column + 1, key.as_bytes());
                    self.push(step, value, input).map_err(|flaw| flaw.in_field(key))
                })?;
                self.columns.push_end(node.column, count);
            }
            (Step::Tuple(steps), Kind::Tuple(members)) => {
                for (index, (step, member)) in steps.iter().zip(members).enumerate() {
                    self.push(step, member, input).map_err(|flaw| flaw.in_element(index))?;
                }
            }
            (Step::Record { members, absent }, Kind::Record(fields)) => {
                for member in members {
                    match member {
                        Member::Field(at, step) => {
                            self.push_field(step, &fields[*at], input).map_err(|it| it.in_field(&fields[*at].name))?;
                        }
                        Member::Skipped(shape) => input.skip(*shape, 0)?,
                    }
                }
                absent.iter().for_each(|&at| fields[at].push_absent(self.columns));
            }
            _ => return Err(Flaw::new("its schema has a union within a union")),
        }
        Ok(())
    }
}
