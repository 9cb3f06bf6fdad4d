//! `examples/classifier`, with the real model, against what timm gives.

use std::fs;

use serde::Deserialize;

use super::{deployed, is_refused};
use crate::support::{data, json, repository};

const PATH: &str = "/acme/classifier";

#[derive(Debug, Deserialize)]
struct Guess {
    class: u32,
    label: String,
    probability: f64,
}

#[test]
fn pictures_get_the_classes_of_the_reference() {
    let (_server, acme) = deployed("classifier");
    let recorded = json(data().join("classifier/expected.json"));
    let cat = fs::read(repository().join("examples/classifier/cat.jpg")).unwrap();
    let turned = fs::read(data().join("classifier/turned.jpg")).unwrap();
    for (name, jpeg) in [("cat.jpg", &cat), ("turned.jpg", &turned)] {
        let guesses: Vec<Guess> = serde_json::from_value(acme.send("POST", PATH, jpeg).json()).unwrap();
        let expected: Vec<(u32, f64)> = serde_json::from_value(recorded[name].clone()).unwrap();
        assert_eq!((guesses.len(), guesses[0].label.as_str()), (5, "Egyptian cat"));
        for guess in &guesses {
            // Two decoders of a JPEG round some pixels differently.
            let agrees = |(class, share): &(u32, f64)| {
                *class == guess.class && (guess.probability / share - 1.0).abs() < 0.1
            };
            assert!(expected.iter().any(agrees), "{name}: {guesses:?}");
        }
    }

    // A frame's header has its length, its precision, and then its height and width.
    let with_size = |height: u16, width: u16| {
        let mut jpeg = cat.clone();
        let frame = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
        jpeg[frame + 5..frame + 9].copy_from_slice([height, width].map(u16::to_be_bytes).as_flattened());
        acme.send("POST", PATH, jpeg)
    };
    is_refused(with_size(16_000, 16_000), 400, "16000 by 16000 pixels");
    is_refused(with_size(1, 4000), 400, "4000 by 1 pixels");
    is_refused(acme.send("POST", PATH, b"\x89PNG\r\n\x1a\n"), 400, "as a JPEG");
    is_refused(acme.send("POST", PATH, &cat[..100]), 400, "as a JPEG");
    is_refused(acme.get(PATH), 405, "POST");
}
