//! Whom a lesson reaches, and for how long.

use std::time::Duration;

use super::{
    SEEDS, World,
    provider::{Rule, Wording},
    worlds,
};
use crate::domain::{
    attachment::{AttachmentKind, Size},
    dialect::{Dialect, Role},
    provider::{Finding, Lesson},
    recovery::RecoveryMemory,
};

const HOUR: Duration = Duration::from_secs(3600);

/// The worlds in which all that healed one rule was stored. Their memory is empty, as it is after a restart.
fn taught_worlds() -> impl Iterator<Item = World> {
    worlds(1).filter_map(|mut world| {
        world.heal(3);
        world.memory = RecoveryMemory::default();
        (world.findings().into_iter().collect::<Lesson>() == world.answered_with).then_some(world)
    })
}

#[test]
fn a_key_or_a_dialect_that_was_not_refused_is_never_affected() {
    for seed in 0..SEEDS {
        let mut world = World::random(seed, 1 + seed as usize % 3, 400);
        world.provider.accident_chance = 0.1 * (seed % 4) as f64;
        // The first key is left at any point of its recovery.
        let tries = world.rng.usize(1..4);
        world.tries_until_answered(tries);
        world.provider.rules.clear();
        world.provider.accident_chance = 0.0;

        let own = world.conversation.dialect;
        let other = if own == Dialect::Chat { Dialect::Responses } else { Dialect::Chat };
        for (key, dialect) in [("second", own), ("third", other), ("first", other)] {
            (world.key, world.conversation.dialect) = (key, dialect);
            assert_eq!(world.cost_of_a_turn(), (1, 0), "{world}");
            assert_eq!(world.answered_with, Lesson::default(), "{world}");
        }
    }
}

#[test]
fn another_keys_lesson_is_the_first_fix_and_only_text_only_takes_a_probe() {
    for mut world in taught_worlds() {
        let probes = usize::from(world.provider.rules == [Rule::TextOnly]);
        world.key = "second";
        assert_eq!(world.cost_of_a_turn(), (2, probes), "{world}");
        assert_eq!(world.cost_of_a_turn(), (1, 0), "{world}");
    }
}

#[test]
fn a_lesson_is_checked_after_a_time_that_doubles_and_ends_when_it_is_needless() {
    for mut world in taught_worlds() {
        let lesson = world.answered_with.clone();
        for hours in [1, 2, 4, 8, 16, 32, 64, 128, 168, 168] {
            world.elapsed += hours * HOUR - HOUR / 2;
            assert_eq!(world.cost_of_a_turn(), (1, 0), "{world}: before {hours} hours");
            world.elapsed += HOUR / 2;
            assert_eq!(world.cost_of_a_turn(), (2, 0), "{world}: after {hours} hours");
            assert_eq!(world.answered_with, lesson, "{world}");
        }
        world.provider.rules.clear();
        world.elapsed += 168 * HOUR;
        assert_eq!(world.cost_of_a_turn(), (1, 0), "{world}");
        assert!(world.store.is_empty(), "{world}");
    }
}

#[test]
fn a_needless_lesson_ends_though_another_with_the_same_refusal_is_confirmed() {
    for mut world in worlds(0) {
        let image = world.conversation.add(AttachmentKind::Image, Size::new(1568, 900), 1);
        world.conversation.attachments.iter_mut().find(|own| own.id == image).unwrap().role = Role::Tool;
        world.provider.wording = Wording::Meaningless;
        world.provider.rules = vec![Rule::MaxEdge(1000), Rule::Position(Role::Tool)];
        world.heal(3);
        world.provider.rules.remove(world.rng.usize(..2));
        for _ in 0..8 {
            world.elapsed += HOUR;
            world.heal(1);
        }
        assert_eq!(world.store.len(), 1, "{world}");
        world.assert_healed();
    }
}

/// No number of probes can rule out a run of accidents.
#[test]
fn refusals_at_random_seldom_teach_anything() {
    const CONVERSATIONS: u64 = 10 * SEEDS;
    let (mut changed, mut of_one_file, mut of_others) = (0, 0, 0);
    for seed in 0..CONVERSATIONS {
        let mut world = World::random(seed, 0, 400);
        world.provider.accident_chance = 0.3;
        world.heal(50);
        changed += u64::from(world.answered_with != Lesson::default());
        if world.findings().iter().any(|finding| !matches!(finding, Finding::Workaround(..))) {
            of_others += 1;
        } else if !world.store.is_empty() {
            of_one_file += 1;
        }
    }
    println!("a 400 at random in 30%: of {CONVERSATIONS} conversations, {changed} were changed themselves");
    println!("{of_one_file} stored a lesson about one of their files, and {of_others} one that changes others");
    assert!((of_one_file + of_others) * 1000 <= CONVERSATIONS);
}
