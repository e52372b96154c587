//! Calling a program from Rust. tests/models has the rest.

use crate::{client, request};
use kiln::runtime::{Input, Options};
use kiln_tests::Daemon;

#[tokio::test]
async fn the_library_loads_a_program_and_calls_it() {
    let (daemon, layer) = (Daemon::start(), include_str!("../../../examples/programs/layer.mlir"));
    let program = client(&daemon).load(&request(layer, "cpu"), &Options::default()).await.unwrap();
    drop(daemon);
    let (main, x, w) = (program.function("main").unwrap(), [2f32; 3 * 64], [0.5f32; 64 * 32]);
    let results = main.call(&[Input::new(&x, &[3, 64]), Input::new(&w, &[64, 32])]).unwrap();
    assert_eq!(results[0].shape(), [3, 32]);
    assert_eq!(results[1].as_slice(), Some(&[2048f32; 3][..]));

    let error = main.call(&[Input::new(&x, &[4, 64]), Input::new(&w, &[64, 32])]).err().unwrap();
    assert!(error.to_string().contains("argument 0 of `main`"), "{error}");
}
