use crate::plan::Operator;

/// Why a plan is refused, as a sentence that names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PlanError(pub(crate) String);

impl PlanError {
    pub(crate) fn at(index: usize, operator: &Operator, problem: impl std::fmt::Display) -> Self {
        Self(format!("operator '{}' (number {index}) {problem}", operator.name))
    }
}
