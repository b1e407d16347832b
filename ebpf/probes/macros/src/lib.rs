//! Attributes for a function that takes a `Call`. Each makes the programs that run it: one on a trampoline or a
//! BTF tracepoint in the direct build, and kprobes or a raw tracepoint in the portable one.
//!
//! The loader finds a program's companions by the endings of their names.

use std::hash::{DefaultHasher, Hash as _, Hasher as _};

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Code;
use quote::quote;
use syn::{Ident, ItemFn, parse_macro_input};

/// Runs as a kernel function is called.
#[proc_macro_attribute]
pub fn entry(_: TokenStream, item: TokenStream) -> TokenStream {
    let function = parse_macro_input!(item as ItemFn);
    let name: &Ident = &function.sig.ident;
    let kprobe: Code = program(name, "", "kprobe", quote!(#name(Call::of_kprobe(context, 0))));
    expand(&function, "fentry", kprobe)
}

/// Runs as a kernel function returns. A kretprobe has no arguments, so a kprobe saves them in the map of
/// `saved_arguments!`, for selected tasks only. `#[exit(result_only)]` does without both.
#[proc_macro_attribute]
pub fn exit(option: TokenStream, item: TokenStream) -> TokenStream {
    let function = parse_macro_input!(item as ItemFn);
    let name: &Ident = &function.sig.ident;
    let portable: Code = if is_given(option, "result_only") {
        program(name, "", "kretprobe", quote!(#name(Call::of_kretprobe(context, [0; _]))))
    } else {
        let mut hasher = DefaultHasher::new();
        name.to_string().hash(&mut hasher);
        let hook: u64 = hasher.finish();
        let save: Code = program(name, "_entry", "kprobe", quote!(crate::SAVED_ARGUMENTS.save(context, #hook)));
        let take: Code = quote!(crate::SAVED_ARGUMENTS.take(context, #hook));
        let run: Code = quote!(if let Some(saved) = #take { #name(Call::of_kretprobe(context, saved)) });
        [save, program(name, "", "kretprobe", run)].into_iter().collect()
    };
    expand(&function, "fexit", portable)
}

/// Runs at a tracepoint. One that tasks reach with preemption on is marked `#[tracepoint(in_task)]`, and also
/// gets a kprobe for the kernels that would preempt it. An interrupt's tracepoint is better off without.
#[proc_macro_attribute]
pub fn tracepoint(option: TokenStream, item: TokenStream) -> TokenStream {
    let function = parse_macro_input!(item as ItemFn);
    let name: &Ident = &function.sig.ident;
    let mut portable: Code = program(name, "", "raw_tp", quote!(#name(Call::of_words(context))));
    if is_given(option, "in_task") {
        // The function that it sits on has one parameter before those of the tracepoint.
        portable.extend(program(name, "_kprobe", "kprobe", quote!(#name(Call::of_kprobe(context, 1)))));
        // The kernel calls that function only for a tracepoint with two users or more.
        portable.extend(["_user1", "_user2"].map(|ending| program(name, ending, "raw_tp", quote!(let _ = context))));
    }
    expand(&function, "tp_btf", portable)
}

fn is_given(option: TokenStream, known: &str) -> bool {
    assert!(option.is_empty() || option.to_string() == known, "the only option is `{known}`");
    !option.is_empty()
}

fn expand(function: &ItemFn, direct_section: &str, portable: Code) -> TokenStream {
    let name: &Ident = &function.sig.ident;
    let direct: Code = program(name, "", direct_section, quote!(#name(Call::of_words(context))));
    quote! {
        #[inline(always)]
        #function
        #[cfg(not(feature = "portable"))]
        const _: () = { #direct };
        #[cfg(feature = "portable")]
        const _: () = { #portable };
    }
    .into()
}

fn program(name: &Ident, ending: &str, section: &str, body: Code) -> Code {
    let symbol: String = format!("{name}{ending}");
    quote! {
        const _: () = {
            #[unsafe(export_name = #symbol)]
            #[unsafe(link_section = #section)]
            extern "C" fn program(context: ::tracelet_probes::call::Context) -> i32 {
                #body;
                0
            }
        };
    }
}
