use std::collections::VecDeque;
use std::ops::Range;

/// A set of event ids, as sorted ranges that neither overlap nor touch. Usually there is just one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct IdSet {
    ranges: VecDeque<Range<u64>>,
}

impl IdSet {
    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    pub fn len(&self) -> u64 {
        self.ranges().map(|range| range.end - range.start).sum()
    }

    pub fn ranges(&self) -> impl DoubleEndedIterator<Item = Range<u64>> + '_ {
        self.ranges.iter().cloned()
    }

    pub fn ids(&self) -> impl Iterator<Item = u64> + '_ {
        self.ranges().flatten()
    }

    pub fn first_range(&self) -> Option<Range<u64>> {
        self.ranges.front().cloned()
    }

    pub fn first(&self) -> Option<u64> {
        self.ranges.front().map(|range| range.start)
    }

    pub fn contains(&self, id: u64) -> bool {
        self.covers(id..id.saturating_add(1))
    }

    pub fn covers(&self, wanted: Range<u64>) -> bool {
        self.within(wanted.clone()).next() == Some(wanted)
    }

    /// The parts of the set that lie inside `bounds`.
    pub fn within(&self, bounds: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        let from = self.ranges.partition_point(|range| range.end <= bounds.start);
        let clip =
            move |range: &Range<u64>| range.start.max(bounds.start)..range.end.min(bounds.end);
        self.ranges.range(from..).map(clip).take_while(|range| !range.is_empty())
    }

    pub fn insert(&mut self, new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        let from = self.ranges.partition_point(|range| range.end < new.start);
        let to = self.ranges.partition_point(|range| range.start <= new.end);
        if from == to {
            self.ranges.insert(from, new);
        } else {
            let end = self.ranges[to - 1].end.max(new.end);
            self.ranges[from] = self.ranges[from].start.min(new.start)..end;
            self.ranges.drain(from + 1..to);
        }
    }

    pub fn remove(&mut self, cut: Range<u64>) {
        let from = self.ranges.partition_point(|range| range.end <= cut.start);
        let to = self.ranges.partition_point(|range| range.start < cut.end);
        if cut.is_empty() || from >= to {
            return;
        }
        let left = self.ranges[from].start..cut.start;
        let right = cut.end..self.ranges[to - 1].end;
        self.ranges.drain(from..to);
        for rest in [right, left] {
            if !rest.is_empty() {
                self.ranges.insert(from, rest);
            }
        }
    }

    pub fn insert_all(&mut self, other: &Self) {
        other.ranges().for_each(|range| self.insert(range));
    }

    pub fn remove_all(&mut self, other: &Self) {
        other.ranges().for_each(|range| self.remove(range));
    }

    /// Inserts the ids of `new` that are not in `except`.
    pub fn insert_except(&mut self, new: Range<u64>, except: &Self) {
        let mut start = new.start;
        for hole in except.within(new.clone()) {
            self.insert(start..hole.start);
            start = hole.end;
        }
        self.insert(start..new.end);
    }
}

impl From<Range<u64>> for IdSet {
    fn from(range: Range<u64>) -> Self {
        std::iter::once(range).collect()
    }
}

impl FromIterator<Range<u64>> for IdSet {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut set = Self::default();
        ranges.into_iter().for_each(|range| set.insert(range));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::IdSet;
    use std::collections::BTreeSet;

    #[test]
    fn behaves_like_a_set_of_single_ids() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut set, mut model) = (IdSet::default(), BTreeSet::new());
        for _ in 0..5000 {
            let start = random.u64(0..60);
            let range = start..start + random.u64(0..8);
            let inside: Vec<u64> = set.within(range.clone()).flatten().collect();
            assert_eq!(inside, model.range(range.clone()).copied().collect::<Vec<_>>());

            let mut outside = IdSet::default();
            outside.insert_except(range.clone(), &set);
            assert!(outside.ids().eq(range.clone().filter(|id| !model.contains(id))));

            if random.bool() {
                set.insert(range.clone());
                model.extend(range);
            } else {
                set.remove(range.clone());
                model.retain(|id| !range.contains(id));
            }
            assert!(set.ids().eq(model.iter().copied()));
            assert!(set.ranges().zip(set.ranges().skip(1)).all(|(a, b)| a.end < b.start));
        }
    }
}
