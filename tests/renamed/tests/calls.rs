//! Calls to the enclave whose dependencies are renamed.

use renamed::EchoRef;

#[test]
fn a_call_and_a_graph_are_answered() {
    let runtime = suite::patient().build().unwrap();
    let cave = EchoRef::spawn(&runtime.load(&renamed::ENCLAVE).unwrap()).unwrap();
    assert_eq!(cave.echo("call").wait().unwrap(), "call");
    let g = batches::Builder::<EchoRef>::new();
    let graph = g.build((), g.actor().echo("graph")).unwrap();
    assert_eq!(graph.run(&cave).wait().unwrap(), "graph");
}
