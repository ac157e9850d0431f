//! What wasmtime allocates for each instance of a component beside its memories and tables, which no limiter hears of.
//!
//! It is little for a real job. A made-up one can instantiate a module of a million globals hundreds of times.

use wasmparser::{
    BinaryReaderError, ComponentAlias, ComponentExternalKind, ComponentOuterAliasKind, ComponentTypeRef, Encoding,
    Instance, Parser, Payload,
};

use crate::limits::MAX_INSTANCES;

/// For a function, global, import or segment.
const ITEM_BYTES: usize = 32;
/// An element takes at least a byte in its section.
const ELEMENT_BYTES: usize = 16;

/// An upper bound. The component must be valid.
pub(crate) fn bytes_an_instance(component: &[u8]) -> Result<usize, BinaryReaderError> {
    let (mut modules, mut instantiated, mut nesting) = (Vec::new(), Vec::new(), Vec::new());
    // Whether the outer component defines all the modules and instantiates them itself, as every toolchain's does.
    let mut is_flat = true;
    for payload in Parser::new(0).parse_all(component) {
        let mut add = |bytes: usize| modules.last_mut().into_iter().for_each(|module: &mut usize| *module += bytes);
        match payload? {
            Payload::Version { encoding, .. } => {
                if encoding == Encoding::Module {
                    is_flat &= nesting.len() == 1;
                    modules.push(0);
                }
                nesting.push(encoding);
            }
            Payload::End(_) => _ = nesting.pop(),
            Payload::ImportSection(section) => add(section.range().len() * ITEM_BYTES),
            Payload::FunctionSection(section) => add(section.count() as usize * ITEM_BYTES),
            Payload::GlobalSection(section) => add(section.count() as usize * ITEM_BYTES),
            Payload::TagSection(section) => add(section.count() as usize * ITEM_BYTES),
            Payload::DataSection(section) => add(section.count() as usize * ITEM_BYTES),
            Payload::ElementSection(section) => add(section.range().len() * ELEMENT_BYTES),
            Payload::InstanceSection(section) => {
                is_flat &= nesting.len() == 1;
                for instance in section {
                    if let Instance::Instantiate { module_index, .. } = instance? {
                        instantiated.push(module_index as usize);
                    }
                }
            }
            other => is_flat &= !renames_a_module(other)?,
        }
    }
    Ok(match is_flat {
        true => instantiated.iter().filter_map(|&module| modules.get(module)).sum(),
        false => modules.iter().max().map_or(0, |largest| largest * MAX_INSTANCES),
    })
}

/// Such a section gives a module a further index.
fn renames_a_module(payload: Payload<'_>) -> Result<bool, BinaryReaderError> {
    match payload {
        Payload::ComponentImportSection(imports) => {
            imports.into_iter().try_fold(false, |any, it| Ok(any | matches!(it?.ty, ComponentTypeRef::Module(_))))
        }
        Payload::ComponentExportSection(exports) => {
            exports.into_iter().try_fold(false, |any, it| Ok(any | (it?.kind == ComponentExternalKind::Module)))
        }
        Payload::ComponentAliasSection(aliases) => aliases.into_iter().try_fold(false, |any, it| {
            Ok(any
                | matches!(
                    it?,
                    ComponentAlias::InstanceExport { kind: ComponentExternalKind::Module, .. }
                        | ComponentAlias::Outer { kind: ComponentOuterAliasKind::CoreModule, .. }
                ))
        }),
        _ => Ok(false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_counts_each_time_that_it_is_instantiated() {
        let section = |id: u8, contents: &[u8]| [&[id, contents.len() as u8], contents].concat();
        let two_globals = section(6, b"\x02\x7f\0\x41\0\x0b\x7f\0\x41\0\x0b");
        let module = section(1, &[&b"\0asm\x01\0\0\0"[..], &two_globals].concat());
        let thrice = section(2, b"\x03\0\0\0\0\0\0\0\0\0");
        let flat = [&b"\0asm\x0d\0\x01\0"[..], &module, &thrice].concat();
        assert_eq!(bytes_an_instance(&flat).unwrap(), 3 * 2 * ITEM_BYTES);

        let nested = [&flat[..8], &section(4, &flat)].concat();
        assert_eq!(bytes_an_instance(&nested).unwrap(), MAX_INSTANCES * 2 * ITEM_BYTES);
    }
}
