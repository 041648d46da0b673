//! The lines that `pixgate run` prints when its agent has exited.

use crate::{
    domain::{activity::CallCounts, report::ByteCount},
    server::admin::{NamedLoss, Totals},
    util::text::counted,
};

const MAX_LOSS_LINES: usize = 20;
const MAX_NAMES_IN_LINE: usize = 5;

pub fn overview(totals: &Totals) -> String {
    if totals.model_calls == 0 {
        return match totals.routed_requests {
            0 => "warning: no request came through, so if the agent called a model, it went past pixgate (pixgate's \
                  own flags, such as --upstream, go before the agent's name)"
                .to_owned(),
            others => format!("{}, but no turn of a conversation", counted(others, "request")),
        };
    }
    let mut points = vec![counted(totals.model_calls, "request")];
    if let Some(cause) = &totals.last_failure {
        points.push(format!("{} failed (the last: {cause})", totals.failed_requests));
    }
    if totals.changed_requests > 0 {
        let size = ByteCount(totals.bytes_saved.unsigned_abs());
        let direction = if totals.bytes_saved < 0 { "more" } else { "less" };
        let attachments = counted(totals.changed_attachments, "attachment");
        points.push(format!("{} changed ({attachments}, {size} {direction})", totals.changed_requests));
    } else if totals.failed_requests == 0 {
        points.push("none changed".to_owned());
    }
    if totals.lost_attachments > 0 {
        points.push(format!("{} lost in whole or in part", counted(totals.lost_attachments, "attachment")));
    }
    points.join(", ")
}

/// Attachments that met the same fate share a line, and those that are missing come first.
pub fn losses(totals: &Totals, losses: &[NamedLoss]) -> Vec<String> {
    let mut groups: Vec<Vec<&NamedLoss>> = Vec::new();
    for named in losses {
        let is_alike =
            |other: &NamedLoss| (&other.loss.causes, other.has_ended) == (&named.loss.causes, named.has_ended);
        match groups.iter_mut().find(|group| is_alike(group[0])) {
            Some(group) => group.push(named),
            None => groups.push(vec![named]),
        }
    }
    groups.sort_by_key(|group| (group[0].has_ended, !group[0].loss.is_missing));
    let mut lines: Vec<_> = groups.iter().take(MAX_LOSS_LINES).map(|group| loss_line(group)).collect();
    let unnamed: usize = groups.iter().skip(MAX_LOSS_LINES).map(Vec::len).sum();
    if unnamed > 0 {
        lines.push(format!("the model did not get all of {}", counted(unnamed as u64, "more attachment")));
    }
    if totals.dropped_attachments > 0 {
        let attachments = counted(totals.dropped_attachments, "older attachment");
        lines.push(format!("dropped from the history to meet a limit: {attachments}"));
    }
    lines
}

fn loss_line(group: &[&NamedLoss]) -> String {
    let name = |named: &&NamedLoss| match &named.loss.name {
        Some(name) => format!("{name:?}"),
        None => named.loss.handle.to_string(),
    };
    let mut names = group.iter().take(MAX_NAMES_IN_LINE).map(name).collect::<Vec<_>>().join(", ");
    if group.len() > MAX_NAMES_IN_LINE {
        names += &format!(" and {} more", group.len() - MAX_NAMES_IN_LINE);
    }
    let NamedLoss { loss, has_ended } = group[0];
    let label = if loss.is_missing { "lost" } else { "reduced" };
    let time = if *has_ended { " until a later turn" } else { "" };
    format!("{label}{time}: {names}. {}", loss.causes.join(" "))
}

pub fn costs(totals: &Totals) -> Vec<String> {
    let calls = totals.own_calls;
    let headings = [
        (calls.client_key, "billed to the agent's key"),
        (calls.configured_key, "billed to the key in `auxiliary`"),
        (calls.unbilled, "not billed (refused, unanswered or without a key)"),
    ];
    let line = |(calls, heading): (CallCounts, _)| Some(format!("{heading}: {}", calls.in_words()?));
    headings.into_iter().filter_map(line).collect()
}
