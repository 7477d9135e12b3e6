//! The Rust side of `benches/python/main.py`: times the slice calls on one thread, on a file of f32
//! values, and prints the seconds of each as JSON.

use std::hint::black_box;
use std::time::Duration;

use dusq::cli::measure::seconds;
use dusq::{Codec, Options};

const BUDGET: Duration = Duration::from_secs(1);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [file, codec] = &arguments[..] else {
        eprintln!("this benchmark is run by benches/python/main.py");
        return Ok(());
    };
    let options = Options::new(<Codec as clap::ValueEnum>::from_str(codec, false)?);
    let mut values: Vec<f32> = bytemuck::pod_collect_to_vec(&std::fs::read(file)?);
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;

    let mut data = dusq::encode(&values, &options)?;
    let times = serde_json::json!({
        "encode": seconds(BUDGET, || drop(black_box(dusq::encode(&values, &options).unwrap()))),
        "encode_into": seconds(BUDGET, || drop(dusq::encode_into(&values, &options, &mut data).unwrap())),
        "decode": seconds(BUDGET, || drop(black_box(dusq::decode::<f32>(&data).unwrap()))),
        "decode_into": seconds(BUDGET, || dusq::decode_into(&data, &mut values).unwrap()),
    });
    println!("{times}");
    Ok(())
}
