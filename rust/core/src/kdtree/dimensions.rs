//! The column counts that the k-d tree code is compiled for.

pub const MAX_KDTREE_COLUMNS: usize = 6;

/// Evaluates `$body` with the constant `$name` set to the column count `$d`. The body is compiled
/// once for each count up to `MAX_KDTREE_COLUMNS`.
macro_rules! with_column_count {
    ($d:expr, |$name:ident| $body:expr) => {
        with_column_count!($d, |$name| $body; 1 2 3 4 5 6)
    };
    ($d:expr, |$name:ident| $body:expr; $($count:literal)*) => {
        match $d {
            $($count => {
                const $name: usize = $count;
                $body
            })*
            _ => unreachable!("a k-d tree needs 1 to 6 columns, got {}", $d),
        }
    };
}
pub(crate) use with_column_count;
