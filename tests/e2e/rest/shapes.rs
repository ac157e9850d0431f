//! Compares an answer with one of Flink's, and with what the OpenAPI document says of it.

use serde_json::{Map, Value};

/// The members of Flink's answers that ours lack, as docs/rest.md says, by the ends of their paths.
const LEFT_OUT: &str = "\
    jmxPort memoryConfiguration taskmanager.metrics taskHeapMemory taskOffHeapMemory networkMemory extendedResources \
    physicalMemory freeMemory resource.assignedTasks allocatedSlots.assignedTasks \
    aggregated subtasks.start_time status-duration.CREATED status-duration.SCHEDULED status-duration.DEPLOYING \
    savepointFormat alignment_buffered processed_data persisted_data checkpoint_duration alignment start_delay \
    subtasks.checkpoint unaligned_checkpoint aborted aligned_checkpoint_timeout changelog_storage \
    changelog_periodic_materialization_interval \
    resourceRequirementsUuid rescaleAttemptId completed.vertices completed.slots schedulerStates";

/// The paths of the members that `ours` lacks, or has with another type.
pub fn unlike_flinks(flinks: &Value, ours: &Value, path: &str) -> Vec<String> {
    let is_id = |name: &str| name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_left_out = |path: &str| LEFT_OUT.split(' ').any(|end| path.ends_with(&format!(".{end}")));
    // Flink has these only sometimes.
    let may_be_empty = ["entry", "concurrentExceptions"].iter().any(|name| path.ends_with(name));
    match (flinks, ours) {
        (Value::Object(flinks), Value::Object(ours)) => {
            let differences = flinks.iter().flat_map(|(name, flinks)| {
                let path = format!("{path}.{name}");
                match if is_id(name) { ours.values().next() } else { ours.get(name) } {
                    Some(ours) => unlike_flinks(flinks, ours, &path),
                    None => Vec::from_iter((!is_left_out(&path)).then_some(path)),
                }
            });
            differences.collect()
        }
        (Value::Array(flinks), Value::Array(ours)) => {
            let nearest = |flinks| ours.iter().map(|ours| unlike_flinks(flinks, ours, path)).min_by_key(Vec::len);
            let none = || Vec::from_iter((!may_be_empty).then(|| format!("{path} is empty")));
            flinks.first().map_or(Vec::new(), |first| nearest(first).unwrap_or_else(none))
        }
        (Value::Null, _) | (Value::Number(_), Value::Number(_)) | (Value::Bool(_), Value::Bool(_)) => Vec::new(),
        (Value::String(_), Value::String(_)) => Vec::new(),
        (Value::String(text), Value::Number(_)) if text == "NaN" => Vec::new(),
        _ => vec![format!("{path} is {ours}")],
    }
}

/// Whether the document has the route, and the answer has the members that it states and no others.
pub fn is_as_documented(document: &Value, method: &str, path: &str, status: u16, answer: &Value) -> bool {
    let parts = Vec::from_iter(path.split('?').next().unwrap().split('/'));
    let fits = |route: &&String| {
        route.split('/').count() == parts.len()
            && route.split('/').zip(&parts).all(|(a, b)| a == *b || a.starts_with('{'))
    };
    let routes = document["paths"].as_object().unwrap().keys();
    let Some(route) = routes.filter(fits).min_by_key(|route| route.matches('{').count()) else { return false };
    let responses = &document["paths"][route][method.to_lowercase()]["responses"];
    let response = &responses[if status < 400 { status.to_string() } else { "default".into() }];
    conforms(document, &response["content"]["application/json"]["schema"], answer)
}

fn conforms(document: &Value, schema: &Value, value: &Value) -> bool {
    let schema = resolved(document, schema);
    if let Some(choices) = schema.get("oneOf") {
        return choices.as_array().unwrap().iter().any(|choice| conforms(document, choice, value));
    }
    let member = |name: &str| schema.get(name).unwrap_or(&Value::Null);
    let allows =
        |kind: &str| member("type") == kind || member("type").as_array().is_some_and(|it| it.contains(&kind.into()));
    match value {
        Value::Null => allows("null"),
        Value::Bool(_) => allows("boolean"),
        Value::Number(number) => allows("number") || allows("integer") && !number.is_f64(),
        Value::String(_) => allows("string"),
        Value::Array(items) => allows("array") && items.iter().all(|item| conforms(document, member("items"), item)),
        Value::Object(members) => {
            let schema_of = |name: &str| member("properties").get(name).unwrap_or(member("additionalProperties"));
            let mut required = member("required").as_array().into_iter().flatten();
            allows("object")
                && required.all(|name| members.contains_key(name.as_str().unwrap()))
                && members.iter().all(|(name, value)| conforms(document, schema_of(name), value))
        }
    }
}

/// Follows a `$ref`, and joins the parts of an `allOf`.
fn resolved(document: &Value, schema: &Value) -> Map<String, Value> {
    if let Some(reference) = schema["$ref"].as_str() {
        return resolved(document, document.pointer(&reference[1..]).expect(reference));
    }
    let mut joined = schema.as_object().cloned().unwrap_or_default();
    for (name, value) in schema["allOf"].as_array().into_iter().flatten().flat_map(|part| resolved(document, part)) {
        match (joined.entry(name).or_insert(Value::Null), value) {
            (Value::Object(all), Value::Object(more)) => all.extend(more),
            (Value::Array(all), Value::Array(more)) => all.extend(more),
            (slot, value) => *slot = value,
        }
    }
    joined
}
