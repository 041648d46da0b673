//! Runs the state machine against thousands of seeded providers, with no sockets and a simulated clock.
//!
//! `cargo test --lib simulation -- --nocapture` prints the figures that the manual gives.

mod conversation;
mod lessons;
mod provider;
mod world;

use std::fmt;

use self::{
    provider::{Rule, Wording},
    world::World,
};
use super::{RecoveryMemory, Route};
use crate::domain::{
    attachment::{AttachmentKind, Format, Size},
    dialect::{Dialect, Role},
    provider::{Finding, Lesson, Limit, Workaround},
};

/// The figures come from this many conversations, and the other tests use fewer.
const SEEDS: u64 = 2000;
const FEW_SEEDS: u64 = 300;

const PHOTO: Size = Size::new(800, 600);

fn worlds(rule_count: usize) -> impl Iterator<Item = World> {
    (0..FEW_SEEDS).map(move |seed| World::random(seed, rule_count, 400))
}

#[test]
fn one_rule_is_healed_on_the_first_try_also_at_the_start_of_a_stream() {
    for in_stream in [false, true] {
        let totals = Totals::of(1, 400, 2, |world| world.provider.refuses_in_stream = in_stream);
        println!("1 hidden rule{}: {totals}", if in_stream { ", at the start of a stream" } else { "" });
        assert!(totals.by_try[0] >= 1980, "{totals}");
        assert!(totals.mean(totals.billed) <= 3.9, "{totals}");
    }
}

#[test]
fn several_rules_are_healed_within_three_tries() {
    for rule_count in 2..=3 {
        println!("{rule_count} hidden rules: {}", Totals::of(rule_count, 400, 3, |_| {}));
    }
}

/// The first try ends with a refusal that can no longer be answered, so three rules can take a fourth.
#[test]
fn late_refusals_are_healed_on_the_clients_next_tries() {
    for (rule_count, max_tries) in [(1, 3), (3, 4)] {
        let totals = Totals::of(rule_count, 400, max_tries, |world| world.replies_late = true);
        println!("{rule_count} hidden rule(s), refused late: {totals}");
    }
}

/// The first 500 is taken for an outage, and every conclusion needs six more probes to rule one out.
#[test]
fn refusals_that_look_like_outages_are_healed_too() {
    println!("1 hidden rule, with status 500: {}", Totals::of(1, 500, 4, |_| {}));
}

#[test]
fn outages_delay_a_recovery_but_do_not_mislead_it() {
    for seed in 0..SEEDS {
        let mut world = World::random(seed, 1 + seed as usize % 3, 400);
        world.provider.outage_chance = 0.05;
        world.heal(20);
        world.assert_healed();
    }
}

#[test]
fn outages_alone_change_nothing() {
    for seed in 0..SEEDS {
        let mut world = World::random(seed, 0, 400);
        world.provider.outage_chance = 0.2;
        world.provider.outage_left = 2;
        world.heal(50);
        assert_eq!(world.answered_with, Lesson::default(), "{world}");
    }
}

#[test]
fn a_model_that_takes_no_png_is_not_taken_for_text_only() {
    for mut world in worlds(0) {
        world.provider.rules = vec![Rule::Format(Format::Png)];
        world.heal(3);
        world.assert_healed();
    }
}

#[test]
fn a_limit_on_shape_is_never_taken_for_one_on_size() {
    for rule_count in [0, 1] {
        for mut world in worlds(rule_count) {
            let limit = world.rng.u32(2..8);
            // With another rule, the conversation may keep this one, and only pixgate's strips break it.
            if rule_count == 0 {
                world.conversation.add(AttachmentKind::Image, Size::new(1200, 150), 1);
            }
            world.provider.rules.push(Rule::MaxAspect(limit));
            world.heal(4);
            world.assert_healed();
        }
    }
}

#[test]
fn a_server_that_refuses_made_up_turns_is_probed_in_user_messages() {
    for mut world in worlds(1) {
        let refuses_a_position = matches!(world.provider.rules[0], Rule::Position(_));
        world.provider.rules.push(Rule::MadeUpTurns);
        world.heal(2);
        assert_eq!(!world.answered_with.refused_roles.is_empty(), refuses_a_position, "{world}");
        world.assert_healed();
    }
}

#[test]
fn sound_and_video_are_refused_only_once() {
    for (kind, finding) in [(AttachmentKind::Audio, Finding::NoAudio), (AttachmentKind::Video, Finding::NoVideo)] {
        for mut world in worlds(0) {
            world.conversation.dialect = Dialect::Chat;
            world.conversation.add(kind, PHOTO, 0);
            world.provider.rules = vec![Rule::Kind(kind)];
            world.heal(1);
            assert_eq!(world.findings(), [&finding], "{world}");
            world.conversation.add(kind, PHOTO, 0);
            assert_eq!(world.cost_of_a_turn(), (1, 0), "{world}");
        }
    }
}

#[test]
fn an_unrelated_error_changes_nothing_and_is_probed_once() {
    for mut world in worlds(0) {
        world.provider.rules = vec![Rule::Unrelated];
        assert_eq!(world.tries_until_answered(3), None, "{world}");
        assert_eq!((world.cost.probes, world.cost.sends), (2, 3), "{world}");
        world.provider.rules.clear();
        world.heal(1);
        assert_eq!(world.answered_with, Lesson::default(), "{world}");
    }
}

#[test]
fn no_probe_is_billed_for_what_was_just_accepted() {
    for mut world in worlds(0) {
        world.heal(1);
        world.conversation.add(AttachmentKind::Image, PHOTO, 1);
        world.provider.wording = Wording::Meaningless;
        world.provider.rules = vec![Rule::Unrelated];
        assert_eq!(world.tries_until_answered(1), None, "{world}");
        let links = world.conversation.attachments.iter().filter(|own| own.is_link).count();
        assert_eq!(world.cost.billed_real_files, 1 + links, "{world}");
    }
}

#[test]
fn a_limit_that_a_growing_conversation_passes_is_found() {
    for mut world in worlds(0) {
        world.heal(1);
        let count = world.conversation.rewritten(&Lesson::default()).image_attachments().count();
        world.provider.rules = vec![Rule::MaxImages(count.max(1))];
        world.conversation.add(AttachmentKind::Image, PHOTO, 1);
        world.heal(1);
        world.assert_healed();
    }
}

#[test]
fn a_limit_that_the_provider_lowers_shrinks_images_in_that_conversation_only() {
    for mut world in worlds(0) {
        world.conversation.add(AttachmentKind::Image, Size::new(1568, 900), 1);
        world.heal(1);
        world.provider.rules = vec![Rule::MaxEdge(1000)];
        world.conversation.add(AttachmentKind::Image, PHOTO, 1);
        world.heal(3);
        assert!(world.answered_with.limits.max_edge.is_some_and(|edge| edge >= 500), "{world}");
        assert!(world.answered_with.workarounds.is_empty(), "{world}");
        assert!(world.store.is_empty(), "{world}");
    }
}

#[test]
fn twenty_requests_share_one_investigation() {
    let mut billed = 0;
    for mut world in worlds(1) {
        let answered = world.try_side_by_side(20);
        billed += world.cost.billed;
        assert!(answered < 20 || world.cost.probes <= 24, "{world}: {:?}", world.cost);
        assert_eq!(world.try_side_by_side(20), 20, "{world}");
    }
    let mean = billed as f64 / FEW_SEEDS as f64;
    println!("1 hidden rule, 20 requests at once: {mean:.1} billed probes in all");
    assert!(mean < 5.0);
}

#[test]
fn a_content_filter_is_never_probed_and_costs_only_its_image() {
    for mut world in worlds(0) {
        world.heal(1);
        let id = world.conversation.add(AttachmentKind::Image, PHOTO, 1);
        world.provider.rules = vec![Rule::Policy(id)];
        assert_eq!(world.heal(2), 2, "{world}");
        assert_eq!(world.findings(), [&Finding::Workaround(id, Workaround::Withhold)], "{world}");
        assert_eq!(world.cost.probes, 0, "{world}");
    }
}

#[test]
fn tiles_and_bound_thinking_need_no_probe_and_teach_nothing() {
    for rule in [Rule::Tiles, Rule::BoundThinking] {
        for mut world in worlds(0) {
            world.conversation.add(AttachmentKind::Image, PHOTO, 3);
            world.provider.rules = vec![rule];
            assert_eq!(world.cost_of_a_turn(), (2, 0), "{world}");
            assert!(world.store.is_empty(), "{world}");
        }
    }
}

#[test]
fn a_fix_that_is_itself_refused_is_withdrawn() {
    for replies_late in [false, true] {
        for mut world in worlds(0) {
            world.replies_late = replies_late;
            world.provider.rules = vec![Rule::NoDropBlock, Rule::BoundThinking];
            assert_eq!(world.tries_until_answered(2), None, "{world}");
            world.provider.rules.pop();
            world.heal(1);
        }
    }
}

#[test]
fn where_no_probe_is_sent_a_true_message_still_heals() {
    for route in [Route::WithoutProbes, Route::CountsTokens] {
        for mut world in worlds(0) {
            world.route = route;
            world.provider.wording = Wording::True;
            world.conversation.add(AttachmentKind::Image, Size::new(1568, 900), 1);
            world.conversation.attachments.last_mut().unwrap().role = Role::Tool;
            world.provider.rules = vec![Rule::MaxEdge(1000), Rule::Position(Role::Tool)];
            world.heal(2);
            let stated = (route == Route::WithoutProbes).then_some(&Finding::Limit(Limit::MaxEdge, 1000));
            assert_eq!((world.findings(), world.cost.probes), (Vec::from_iter(stated), 0), "{world}");
        }
    }
}

#[derive(Default)]
struct Totals {
    /// How many conversations were answered on each try.
    by_try: [usize; 4],
    /// How many needed no recovery after a restart.
    stored: usize,
    probes: usize,
    billed: usize,
    billed_real_files: usize,
}

impl Totals {
    /// Heals the conversation of each seed.
    fn of(rule_count: usize, status: u16, max_tries: usize, prepare: impl Fn(&mut World)) -> Self {
        let mut totals = Self::default();
        for seed in 0..SEEDS {
            let mut world = World::random(seed, rule_count, status);
            prepare(&mut world);
            totals.by_try[world.heal(max_tries) - 1] += 1;
            totals.probes += world.cost.probes;
            totals.billed += world.cost.billed;
            totals.billed_real_files += world.cost.billed_real_files;
            world.assert_healed();

            world.memory = RecoveryMemory::default();
            let sends = world.cost.sends;
            totals.stored += usize::from(world.tries_until_answered(1).is_some() && world.cost.sends == sends + 1);
        }
        totals
    }

    fn mean(&self, total: usize) -> f64 {
        total as f64 / SEEDS as f64
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [probes, billed, real] = [self.probes, self.billed, self.billed_real_files].map(|total| self.mean(total));
        let Self { by_try, stored, .. } = self;
        write!(f, "{probes:.2} probes, {billed:.2} billed, {real:.2} real files in those; ")?;
        write!(f, "answered on try 1 to 4: {by_try:?}; {stored} stored in full")
    }
}
