//! The `#[tidemill::main]` attribute. Use it through the `tidemill` crate.

use proc_macro::TokenStream;
use quote::quote;
use syn::{Error, ItemFn, parse_macro_input};

/// Marks the function that describes the job: `fn main(env: &Env)` or `fn main(env: &Env, args: Args)`.
///
/// `Args` derives `clap::Parser`. The function may return a `Result`, whose error refuses the job.
#[proc_macro_attribute]
pub fn main(options: TokenStream, function: TokenStream) -> TokenStream {
    let function = parse_macro_input!(function as ItemFn);
    let name = &function.sig.ident;
    let call = match function.sig.inputs.len() {
        1 if options.is_empty() => quote! {
            ::tidemill::__private::refuse_arguments(&args)?;
            ::tidemill::__private::Outcome::into_result(#name(env))
        },
        2 if options.is_empty() => quote! {
            let program = ::std::string::String::from(::std::env!("CARGO_PKG_NAME"));
            let args = ::clap::Parser::try_parse_from(::std::iter::once(program).chain(args)).map_err(|error| {
                ::tidemill::__private::Refusal::from_usage(error.to_string(), error.use_stderr())
            })?;
            ::tidemill::__private::Outcome::into_result(#name(env, args))
        },
        _ => {
            let usage = "write `#[tidemill::main]` on `fn main(env: &Env)` or `fn main(env: &Env, args: Args)`";
            return Error::new_spanned(&function.sig, usage).to_compile_error().into();
        }
    };
    quote! {
        ::tidemill::__entry!(|env, args| {
            #function
            #call
        });
    }
    .into()
}
