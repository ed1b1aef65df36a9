//! Each misuse is a compile error at the user's own line.

#[test]
fn a_misuse_is_reported_where_it_is_written() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
