//! Looking at types as they are written. An alias hides all of this.

use proc_macro2::TokenTree;
use quote::ToTokens;
use syn::{GenericArgument, PathArguments, PathSegment, Type};

/// Looks through parentheses, and the invisible group that `macro_rules!` wraps a fragment in.
pub(crate) fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        Type::Paren(paren) => ungrouped(&paren.elem),
        _ => ty,
    }
}

fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match ungrouped(ty) {
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

/// Whether this is the last name in a type's path.
pub(crate) fn is_named(ty: &Type, name: &str) -> bool {
    last_segment(ty).is_some_and(|last| last.ident == name)
}

/// The `T` of `&T`.
pub(crate) fn behind_shared_reference(ty: &Type) -> Option<&Type> {
    match ungrouped(ty) {
        Type::Reference(reference) if reference.mutability.is_none() => Some(&reference.elem),
        _ => None,
    }
}

/// The types between its angle brackets.
pub(crate) fn type_arguments(ty: &Type) -> Vec<&Type> {
    let mut types = Vec::new();
    if let Some(last) = last_segment(ty)
        && let PathArguments::AngleBracketed(list) = &last.arguments
    {
        for argument in &list.args {
            if let GenericArgument::Type(ty) = argument {
                types.push(ty);
            }
        }
    }
    types
}

/// The `T` of `Result<T>` or `Result<T, E>`. Any other type stays as it is.
pub(crate) fn without_result(ty: &Type) -> &Type {
    match type_arguments(ty).first() {
        Some(value) if is_named(ty, "Result") => value,
        _ => ty,
    }
}

/// Whether this token stands anywhere in a type.
pub(crate) fn mentions(ty: impl ToTokens, token: &str) -> bool {
    ty.into_token_stream().into_iter().any(|tree| match tree {
        TokenTree::Group(group) => mentions(group.stream(), token),
        other => other.to_string() == token,
    })
}
