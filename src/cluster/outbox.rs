//! This node's entries, from being appended until the stream hands them back.

use std::collections::VecDeque;
use std::io;

use bytes::Bytes;

use super::message::{MAX_PARTS, Message, Part};
use crate::storage::{Append, Delivery};

/// While this many messages are on their way, entries wait and then share one.
const MESSAGES_IN_FLIGHT: usize = 8;

/// A message that has been sent, and has not come back.
pub struct Sent {
    pub number: u64,
    pub bytes: Bytes,
    /// Where JetStream last said that it stored it, or 0.
    pub position: u64,
}

pub struct Outbox {
    pub publisher: u64,
    last_number: u64,
    /// In order, without their bytes.
    appends: VecDeque<Append>,
    /// The bytes that are in no message yet, for the last of `appends`.
    unpacked: VecDeque<Bytes>,
    pub sent: VecDeque<Sent>,
}

impl Outbox {
    pub fn new() -> Self {
        let (appends, unpacked, sent) = Default::default();
        Self { publisher: fastrand::u64(1..), last_number: 0, appends, unpacked, sent }
    }

    pub fn is_empty(&self) -> bool {
        self.appends.is_empty()
    }

    /// `counted` is the number of this publisher's last message, as the ledger has it.
    pub fn push(&mut self, mut append: Append, counted: u64) {
        if self.is_empty() && counted != self.last_number {
            // The ledger has forgotten this publisher.
            *self = Self::new();
        }
        self.unpacked.push_back(std::mem::take(&mut append.bytes).into());
        self.appends.push_back(append);
    }

    /// Makes the next message, with up to `room` bytes of parts, if one may be sent now.
    pub fn pack(&mut self, mut room: usize) -> Option<&Sent> {
        if self.unpacked.is_empty() || self.sent.len() >= MESSAGES_IN_FLIGHT {
            return None;
        }
        let mut parts = Vec::new();
        while let Some(bytes) = self.unpacked.front_mut()
            && room > Message::part_size(0)
            && (parts.len() as u64) < MAX_PARTS
        {
            let part = bytes.split_to(bytes.len().min(room - Message::part_size(0)));
            room -= Message::part_size(part.len());
            parts.push(Part { bytes: part, is_last: self.unpacked.pop_front_if(|rest| rest.is_empty()).is_some() });
        }
        self.last_number += 1;
        let bytes = Message::encode(self.publisher, self.last_number, &parts);
        self.sent.push_back(Sent { number: self.last_number, bytes, position: 0 });
        self.sent.back()
    }

    /// Drops the messages up to `number`. Returns whether there was one.
    pub fn confirm(&mut self, number: u64) -> bool {
        std::iter::from_fn(|| self.sent.pop_front_if(|sent| sent.number <= number)).count() > 0
    }

    /// The oldest append, whose entry has just come back.
    pub fn take(&mut self) -> Option<Append> {
        self.appends.pop_front()
    }

    /// Refuses all that waits, and starts again as another publisher. What turns up later is then
    /// applied as any other node's entry is.
    pub fn give_up(&mut self, error: &io::Error) -> Vec<Delivery> {
        std::mem::replace(self, Self::new()).appends.into_iter().map(|append| append.refuse(error)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::ledger::Ledger;
    use super::*;
    use crate::storage::{Token, Writer};

    #[test]
    fn entries_arrive_once_and_in_order_whatever_is_lost_repeated_or_overtaken() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut outboxes = [Outbox::new(), Outbox::new()];
            let entry = |node: usize, number: usize| vec![(2 * number + node) as u8; 1 + number * 37 % 150];
            let (mut ledger, mut wire, mut arrived) = (Ledger::default(), Vec::new(), [vec![], vec![]]);
            for (node, outbox) in outboxes.iter_mut().enumerate() {
                for number in 0..50 {
                    outbox.push(
                        Append { bytes: entry(node, number), writer: Writer::default(), token: Token::new(()) },
                        0,
                    );
                }
            }
            while arrived.iter().any(|entries| entries.len() < 50) {
                let outbox = &mut outboxes[rng.usize(..2)];
                outbox.pack(64);
                wire.extend(rng.choice(&outbox.sent).map(|sent| sent.bytes.clone()));
                let Some(bytes) = rng.choice(&wire[wire.len().saturating_sub(20)..]) else { continue };
                let message = Message::decode(bytes.clone()).unwrap();
                let node = usize::from(message.publisher == outboxes[1].publisher);
                arrived[node].extend(ledger.read(message).into_iter().map(|entry| entry.pieces.concat()));
                outboxes[node].confirm(ledger.number_of(outboxes[node].publisher));
                // As a node that starts from a snapshot does.
                ledger = Ledger::from_bookmark(&ledger.bookmark().concat()).unwrap();
            }
            assert_eq!(arrived, [0, 1].map(|node| (0..50).map(|number| entry(node, number)).collect::<Vec<_>>()));
        }
    }
}
