use super::*;
use crate::frame::{Decoder, Encoder, Method};

const PIECE: usize = 1000;
const ANN: Owner = Owner { id: 1, weight: 1 };
const BOB: Owner = Owner { id: 2, weight: 3 };

/// Each message is a number.
#[derive(Default)]
struct Rig {
    outbox: Outbox,
    decoders: [Decoder; LANES],
}

impl Rig {
    fn push(&mut self, owner: Owner, lane: usize, message: u32, size: usize, transfer: Option<u64>) -> Mark {
        let framing = Framing { is_raw: true, transfer };
        self.outbox.push(Route { owner, lane }, &message, vec![0; size].into(), framing).0
    }

    /// Sends up to so many pieces, and returns the owner and the messages of each frame that arrives.
    fn send(&mut self, pieces: usize) -> Vec<(u64, Vec<u32>)> {
        let mut arrived = Vec::new();
        for _ in 0..pieces {
            let Some(&turn) = self.outbox.turns().first() else { break };
            if self.outbox.front(turn).0.is_quick() {
                let (draft, framing) = self.outbox.take(turn.mark);
                let (header, bytes) = draft.seal(&mut Encoder::default(), |_, _| Method::NONE);
                self.outbox.give_back(turn.mark, framing, header, bytes);
            }
            let piece = self.outbox.next_piece(turn, PIECE);
            if let Some(mut frame) = self.decoders[turn.mark.lane].feed(&piece).unwrap() {
                let owner = frame.header.owner.id;
                let messages = std::iter::from_fn(|| frame.take::<u32>().unwrap());
                arrived.push((owner, messages.map(|(message, _)| message).collect()));
            }
        }
        arrived
    }

    fn messages(&mut self) -> Vec<u32> {
        let frames = self.send(usize::MAX);
        assert_eq!((self.outbox.waiting, self.outbox.owners()), (0, 0));
        frames.into_iter().flat_map(|(_, messages)| messages).collect()
    }
}

#[test]
fn owners_share_the_link_by_weight_whatever_their_lanes() {
    for [ann_lane, bob_lane] in [[2, 2], [0, 2], [2, 1]] {
        let mut rig = Rig::default();
        for message in 0..200 {
            rig.push(ANN, ann_lane, message, 20_000, None);
        }
        // Ann's head start is not held against her, and Bob has saved nothing up.
        rig.send(1000);
        for message in 0..200 {
            rig.push(BOB, bob_lane, message, 20_000, None);
        }
        let frames = rig.send(80 * 21);
        let anns = frames.iter().filter(|(owner, _)| *owner == ANN.id).count();
        assert!((19..=21).contains(&anns), "{anns} of {} in lanes {ann_lane}, {bob_lane}", frames.len());
    }
}

#[test]
fn no_frame_holds_messages_of_two_owners() {
    let mut rig = Rig::default();
    for message in 0..6 {
        rig.push([ANN, BOB][message as usize % 2], 0, message, 10, None);
    }
    assert_eq!(rig.send(usize::MAX), [(ANN.id, vec![0, 2, 4]), (BOB.id, vec![1, 3, 5])]);
}

#[test]
fn the_host_and_small_messages_pass_a_frame_that_has_begun() {
    let mut rig = Rig::default();
    let large = rig.push(ANN, 2, 1, 100_000, None);
    rig.send(3);
    rig.push(BOB, 0, 2, 10, None);
    rig.push(Owner::HOST, 0, 3, 0, None);
    assert!(rig.outbox.holds(large));
    assert_eq!(rig.messages(), [3, 2, 1]);
    assert!(!rig.outbox.holds(large));
}

#[test]
fn nothing_passes_a_fence() {
    let mut rig = Rig::default();
    rig.push(Owner::HOST, 0, 1, 0, None);
    rig.push(ANN, 2, 2, 100_000, None);
    rig.outbox.fence();
    rig.push(Owner::HOST, 0, 3, 0, None);
    rig.push(ANN, 0, 4, 0, None);
    assert_eq!(rig.messages(), [1, 2, 3, 4]);
}

#[test]
fn an_abandoned_transfer_ends_with_its_notice_after_the_frame_that_has_begun() {
    let mut rig = Rig::default();
    let marks = [1, 2, 3, 4].map(|message| rig.push(ANN, 1, message, 20_000, Some(7)));
    rig.push(ANN, 1, 5, 0, None);
    rig.send(1);
    let (draft, framing) = rig.outbox.take(marks[1]);
    assert!(!rig.outbox.abandon(BOB, 7, &9u32));
    assert!(rig.outbox.abandon(ANN, 7, &9u32));
    assert!(!rig.outbox.abandon(ANN, 7, &9u32));
    // A compressing thread comes back with a frame that is no longer wanted.
    let (header, bytes) = draft.seal(&mut Encoder::default(), |_, _| Method::NONE);
    rig.outbox.give_back(marks[1], framing, header, bytes);
    assert_eq!(rig.messages(), [1, 9, 5]);
}
