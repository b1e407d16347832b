//! Shares the room in `status.output` among containers or nodes, so that a busy one cannot crowd out a quiet one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Takes items, each given with its size, until no source's next one fits `budget`. The source that has had the
/// least goes next; among equals, the earlier one.
pub fn take_turns<T>(sources: impl Iterator<Item = impl Iterator<Item = (usize, T)>>, budget: usize) -> Vec<T> {
    // An item that can never fit must not hide those behind it.
    let mut sources: Vec<_> = sources.map(|items| items.filter(move |(size, _)| *size <= budget)).collect();
    let mut turns: BinaryHeap<Reverse<(usize, usize)>> = (0..sources.len()).map(|index| Reverse((0, index))).collect();
    let (mut room, mut taken) = (budget, Vec::new());
    while let Some(Reverse((used, index))) = turns.pop() {
        let Some((size, item)) = sources.get_mut(index).and_then(Iterator::next) else { continue };
        let Some(left) = room.checked_sub(size) else { continue };
        room = left;
        taken.push(item);
        turns.push(Reverse((used + size, index)));
    }
    taken
}
