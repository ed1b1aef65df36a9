//! What `#[interface(with(Graphs))]` generates, from the description that it gives this macro.

#[doc(hidden)]
#[macro_export]
macro_rules! Graphs {
    (
        [$(#[$allowed:meta])*] $vis:vis $interface:ident $handle:ident $calls:ident $entry:literal
        all { $({
            [$(#[$attribute:meta])*] $index:literal $method:ident
            ($($argument:ident $lent:tt [$type:ty] $shape:tt),*) -> [$result:ty] $result_shape:tt
        })* }
        shared { $($shared:tt)* }
        exclusive { $($exclusive:tt)* }
    ) => {
        #[doc = ::core::concat!("The methods of [`", ::core::stringify!($interface), "`], as calls to add to a graph.")]
        #[derive(Clone, Copy, Debug)]
        #[allow(dead_code)]
        $vis struct $calls<'g>($crate::__private::Recorder<'g>);

        $(#[$allowed])*
        #[allow(dead_code, clippy::too_many_arguments, clippy::wrong_self_convention, clippy::should_implement_trait, clippy::len_without_is_empty)]
        impl<'g> $calls<'g> {$(
            $(#[$attribute])*
            #[track_caller]
            $vis fn $method(&self, $($argument: impl $crate::Operand<'g, $type>),*) -> $crate::Value<'g, $result> {
                self.0.call($index, &[$(self.0.argument($argument, <$crate::Graphs!(@shape $shape) as $crate::__private::Shape>::TYPE)),*])
            }
        )*}

        impl $crate::Bundled for $handle {
            type Calls<'g> = $calls<'g>;
            const __TABLE: $crate::__private::Table = $crate::__private::Table {
                methods: <Self as $crate::__private::Handle>::INTERFACE.methods,
                types: &[$($crate::__private::MethodTypes {
                    arguments: &[$(<$crate::Graphs!(@shape $shape) as $crate::__private::Shape>::TYPE),*],
                    result: <$crate::Graphs!(@shape $result_shape) as $crate::__private::Shape>::TYPE,
                }),*],
                first_entry: $entry,
            };

            fn __calls(recorder: $crate::__private::Recorder<'_>) -> $calls<'_> {
                $calls(recorder)
            }
        }

        #[allow(deprecated, unused_variables, clippy::let_unit_value, clippy::unit_arg, clippy::match_single_binding)]
        impl<__Actor: $interface> $crate::__private::Invoke<__Actor> for $handle {
            const TABLE: $crate::__private::Table = <Self as $crate::Bundled>::__TABLE;

            #[inline(always)]
            async fn shared(actor: &__Actor, index: usize, machine: &mut $crate::__private::Machine) -> ::core::result::Result<(), $crate::Reason> {
                $crate::Graphs!(@invoke $interface actor index machine [$($shared)*] $crate::__private::Machine::NO_METHOD)
            }

            #[inline(always)]
            async fn exclusive(actor: &mut __Actor, index: usize, machine: &mut $crate::__private::Machine) -> ::core::result::Result<(), $crate::Reason> {
                $crate::Graphs!(@invoke $interface actor index machine [$($exclusive)* $($shared)*] $crate::__private::Machine::NO_METHOD)
            }
        }
    };
    (@invoke $interface:ident $actor:ident $wanted:ident $machine:ident [$({
        $attributes:tt $index:literal $method:ident
        ($($argument:ident [$($lend:tt)?] [$type:ty] $shape:tt),*) -> [$result:ty] $result_shape:tt
    })*] $otherwise:expr) => {
        match $wanted {
            $($index => {
                $(let $argument = $crate::__private::Argument::<{ $crate::__private::Size::<$type>::IS_LARGE }>::take::<$crate::Graphs!(@shape $shape)>($machine)?;)*
                $($crate::Graphs!(@lend [$($lend)?] $argument);)*
                type __Moved = ($($crate::Graphs!(@moved [$($lend)?] $type),)*);
                type __Passing = $crate::__private::Passing<{
                    $crate::__private::Size::<__Moved>::IS_LARGE || $crate::__private::Size::<$result>::IS_LARGE
                }>;
                let result = __Passing::start::<__Moved, _>(#[inline(always)] move || {
                    <__Actor as $interface>::$method($actor, $($crate::Graphs!(@pass [$($lend)?] $type, $argument)),*)
                }).await;
                let result = __Passing::result(result).map_err($crate::Reason::Failed)?;
                $machine.result::<$crate::Graphs!(@shape $result_shape)>(&result)
            })*
            _ => $otherwise,
        }
    };
    (@lend [&] $argument:ident) => { let $argument = &$argument; };
    (@lend [] $argument:ident) => {};
    (@moved [&] $type:ty) => { () };
    (@moved [] $type:ty) => { $type };
    (@pass [&] $type:ty, $argument:ident) => { $argument };
    (@pass [] $type:ty, $argument:ident) => {
        $crate::__private::Passing::<{ $crate::__private::Size::<$type>::IS_LARGE }>::take($argument)
    };
    (@shape (leaf $type:ty)) => {
        $crate::__private::Leaf<$type, $crate::__private::IsPartialEq<{
            #[allow(unused_imports)]
            use $crate::__private::NotPartialEq as _;
            $crate::__private::Probe::<$type>::IS_PARTIAL_EQ
        }>>
    };
    (@shape (bytes $len:expr)) => { $crate::__private::ByteArray<{ $len }> };
    (@shape (list $item:tt)) => { $crate::__private::Vec<$crate::Graphs!(@shape $item)> };
    (@shape (option $value:tt)) => { ::core::option::Option<$crate::Graphs!(@shape $value)> };
    (@shape (result $value:tt $error:tt)) => {
        ::core::result::Result<$crate::Graphs!(@shape $value), $crate::Graphs!(@shape $error)>
    };
    (@shape (tuple $($field:tt)*)) => { ($($crate::Graphs!(@shape $field),)*) };
}
