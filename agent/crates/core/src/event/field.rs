//! The declaration of a field: its key, its type and its help.

use std::marker::PhantomData;

/// What a field's values mean, which decides how they are shown and compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    /// An id or a count.
    Integer,
    /// A number with a fraction.
    Decimal,
    /// True or false.
    Flag,
    /// A duration in nanoseconds.
    Nanoseconds,
    /// A duration in microseconds.
    Microseconds,
    /// A size.
    Bytes,
    /// 0, or a Linux error number of either sign.
    Errno,
    /// Nanoseconds since the Unix epoch.
    Time,
    /// An IP address.
    Address,
    /// Any text. A byte that is not UTF-8 reads `\xNN`.
    Text,
    /// A list of names.
    List,
    /// A list of IP addresses.
    Addresses,
    /// A command line.
    Arguments,
    /// Names of functions, innermost first.
    Stack,
    /// Kubernetes labels.
    Labels,
    /// A list of objects, which have fields of their own.
    Objects,
    /// An object that holds the fields whose keys begin with its own.
    Group,
}

/// For each [`Type`], which Rust values it takes. Types that take the same share a class.
#[allow(missing_docs, reason = "each is described as a `Type`")]
pub mod class {
    pub enum Integer {}
    pub enum Decimal {}
    pub enum Flag {}
    pub enum Address {}
    pub enum Text {}
    pub enum List {}
    pub enum Labels {}
    pub enum Objects {}
    pub enum Group {}

    pub type Nanoseconds = Integer;
    pub type Microseconds = Integer;
    pub type Bytes = Integer;
    pub type Errno = Integer;
    pub type Time = Integer;
    pub type Addresses = List;
    pub type Arguments = List;
    pub type Stack = List;
}

/// Which texts a field can hold, which decides how one that a user typed is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Vocabulary {
    /// Whatever a pod chose.
    Free,
    /// A domain name. Letter case and the last dot do not matter.
    Domain,
    /// A name that the kernel or Tracelet chose. Letter case does not matter.
    Keyword,
    /// One of these keywords. Other spellings of one follow it after `|`.
    OneOf(&'static [&'static str]),
}

/// One field of a gadget's output, as readers know it. [`fields!`](crate::fields) declares it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Field {
    /// Its place in the JSON. Dots lead into nested objects.
    pub key: &'static str,
    /// The last part of the key.
    pub name: &'static str,
    /// What its values mean.
    pub kind: Type,
    /// One line of Markdown.
    pub help: &'static str,
    /// Set for the fields that a table shows by default.
    pub column_width: Option<u8>,
    /// Which texts it can hold.
    pub vocabulary: Vocabulary,
    /// The flag among the parameters without which it is absent.
    pub needs: Option<&'static str>,
    /// `,"name":`, so that JSON takes one copy for it.
    pub(super) json_prefix: &'static str,
}

impl Field {
    #[doc(hidden)]
    pub const fn new(
        key: &'static str,
        [name, json_prefix]: [&'static str; 2],
        kind: Type,
        help: &'static str,
    ) -> Self {
        Self { key, name, kind, help, column_width: None, vocabulary: Vocabulary::Free, needs: None, json_prefix }
    }

    /// For a key that is known only at run time, and needs no escapes in JSON. Its texts are never freed.
    pub(crate) fn leaked(key: &str, kind: Type, help: &str) -> Self {
        let [key, help]: [&'static str; 2] = [key, help].map(|text| &*text.to_owned().leak());
        let name: &str = key.rsplit('.').next().unwrap_or(key);
        Self::new(key, [name, format!(",\"{name}\":").leak()], kind, help)
    }

    /// Shown by default, in a column that starts this wide.
    pub const fn column(self, width: u8) -> Self {
        Self { column_width: Some(width), ..self }
    }

    /// Shown only in a wide table.
    pub const fn wide_only(self) -> Self {
        Self { column_width: None, ..self }
    }

    /// See [`Vocabulary::Domain`].
    pub const fn domain(self) -> Self {
        Self { vocabulary: Vocabulary::Domain, ..self }
    }

    /// See [`Vocabulary::Keyword`].
    pub const fn keyword(self) -> Self {
        Self { vocabulary: Vocabulary::Keyword, ..self }
    }

    /// See [`Vocabulary::OneOf`].
    pub const fn one_of(self, keywords: &'static [&'static str]) -> Self {
        Self { vocabulary: Vocabulary::OneOf(keywords), ..self }
    }

    /// Present only while this parameter is true.
    pub const fn needs(self, flag: &'static str) -> Self {
        Self { needs: Some(flag), ..self }
    }

    /// For a shared field that one gadget can say more about.
    pub const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }
}

/// A field, as a decoder names it. `C` is the [`class`] of the values that it takes.
pub struct Key<C>(pub(super) &'static Field, PhantomData<C>);

impl<C> Key<C> {
    #[doc(hidden)]
    pub const fn new(field: &'static Field) -> Self {
        Self(field, PhantomData)
    }

    /// Its declaration.
    pub const fn field(self) -> Field {
        *self.0
    }
}

impl<C> Clone for Key<C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C> Copy for Key<C> {}

impl<C> From<Key<C>> for Field {
    fn from(key: Key<C>) -> Self {
        key.field()
    }
}

/// Declares a [`Key`] for each new field, and a list of [`Field`]s in the order in which help and tables show them.
///
/// An entry is `NAME: Type = "key", "help"`, or the name of a shared field. A nested key is written
/// `"group"."key"`. Calls of [`Field`]'s methods may follow either, after commas.
#[macro_export]
macro_rules! fields {
    (
        $visibility:vis $list:ident:
        $(
            $name:ident $(: $kind:ident = $first:literal $(. $rest:literal)*, $help:literal)?
            $(, $method:ident($($argument:expr),*))*;
        )*
    ) => {
        $($crate::fields!(@key $name [$($kind, $help, $first $($rest)*)?] $(.$method($($argument),*))*);)*

        /// These fields, in the order in which they are listed.
        $visibility const $list: &[$crate::event::Field] = &[$($name.field()$(.$method($($argument),*))*),*];
    };
    (@key $shared:ident [] $($calls:tt)*) => {};
    (@key $name:ident [$kind:ident, $help:literal, $first:literal $($rest:literal)*] $($calls:tt)*) => {
        #[doc = $help]
        pub const $name: $crate::event::Key<$crate::event::class::$kind> = $crate::event::Key::new(
            &$crate::event::Field::new(
                concat!($first $(, ".", $rest)*),
                $crate::fields!(@name $first $($rest)*),
                $crate::event::Type::$kind,
                $help,
            )$($calls)*,
        );
    };
    (@name $last:literal) => {
        [$last, concat!(",\"", $last, "\":")]
    };
    (@name $group:literal $($rest:literal)+) => {
        $crate::fields!(@name $($rest)+)
    };
}
