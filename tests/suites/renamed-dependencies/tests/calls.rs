//! Calls to the enclave whose dependencies are renamed.

use renamed_dependencies_enclave::EchoRef;

#[test]
fn a_call_and_a_graph_are_answered() {
    let runtime = test_helpers::patient().build().unwrap();
    let actor =
        EchoRef::spawn(&runtime.load(&renamed_dependencies_enclave::ENCLAVE).unwrap()).unwrap();
    assert_eq!(actor.echo("call").wait().unwrap(), "call");
    let g = fastsgx_bundle::Builder::<EchoRef>::new();
    let graph = g.build((), g.actor().echo("graph")).unwrap();
    assert_eq!(graph.run(&actor).wait().unwrap(), "graph");
}
