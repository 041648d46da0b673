//! `pixgate stats`.

use std::{
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use anyhow::{Context, ensure};

use super::{log::Log, setup};
use crate::{
    domain::{
        report::ByteCount,
        stats::{CACHED_PRICE_SHARE, Figures, Summary},
    },
    services::{stats, store::Location},
    util::text::counted,
};

const HEADINGS: [&str; 11] = [
    "Day (UTC)",
    "Model",
    "Requests",
    "Failed",
    "Rescued",
    "Healed",
    "Changed",
    "Lost",
    "Bytes saved",
    "Tokens saved",
    "Money saved",
];

/// The columns before this one hold text and are aligned left.
const FIRST_NUMBER_COLUMN: usize = 2;

/// Shows what was rescued, changed, lost and saved, by day and model
///
/// The figures add up over every proxy and `pixgate run` that has used the store.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pixgate stats\n  pixgate stats --json")]
pub struct Args {
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, file: Option<&Path>) -> anyhow::Result<ExitCode> {
    let config = setup::configure(file, &[], Log::Command)?.config;
    ensure!(
        config.store_location()? != Location::Memory,
        "the store is `memory`, so no statistics are kept; set `store` to a folder or to Redis"
    );
    let services = setup::services(&config)?;
    let days = stats::stored_days(&services.store).await.context("cannot read the store")?;
    let catalogue = services.discovery.catalogue().await;
    let summary = Summary::of(&days, |provider, model| catalogue.price(provider, model));

    let text = if args.json {
        serde_json::to_string(&summary)?
    } else if summary.rows.is_empty() {
        "No request has been counted yet.".to_owned()
    } else {
        format!("{}\n{}{}", table(&summary), remarks(&summary.total), legend())
    };
    writeln!(io::stdout(), "{text}")?;
    Ok(ExitCode::SUCCESS)
}

fn table(summary: &Summary) -> String {
    let mut rows = vec![HEADINGS.map(String::from)];
    rows.extend(summary.rows.iter().map(|row| cells(&row.day, &row.model, &row.figures)));
    rows.push(cells("Total", "", &summary.total));

    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..HEADINGS.len()).map(width).collect();
    let pad = |(column, cell): (usize, &String)| {
        let width = widths[column];
        if column < FIRST_NUMBER_COLUMN { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
    };
    rows.iter().map(|row| row.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ") + "\n").collect()
}

fn cells(day: &str, model: &str, figures: &Figures) -> [String; 11] {
    let sign = |is_negative| if is_negative { "-" } else { "" };
    [
        day.to_owned(),
        model.escape_debug().to_string(),
        figures.requests.to_string(),
        figures.failed.to_string(),
        figures.conversations_rescued.to_string(),
        figures.refusals_healed.to_string(),
        figures.attachments_changed.to_string(),
        figures.attachments_lost.to_string(),
        format!("{}{}", sign(figures.bytes_saved < 0), ByteCount(figures.bytes_saved.unsigned_abs())),
        figures.tokens_saved.to_string(),
        figures.usd_saved.map_or_else(|| "no price".to_owned(), |usd| format!("{}${:.2}", sign(usd < 0.0), usd.abs())),
    ]
}

fn remarks(total: &Figures) -> String {
    let frames = (total.frames > 0).then(|| format!("Recordings became {}.\n", counted(total.frames, "frame")));
    let calls = total.own_calls.in_words().map(|calls| format!("pixgate's own requests: {calls}.\n"));
    frames.into_iter().chain(calls).collect()
}

fn legend() -> String {
    format!(
        "Rescued: conversations whose model got all of an attachment that it could not take, or had refused, as it was.\n\
         Healed: refusals. Changed: attachments, once on each line. Lost: those of which the model did not get all.\n\
         Tokens and money are estimates, from the catalogue's input prices. An attachment is priced in full the first time,\n\
         and as cached input, at {:.0}% of that, on later turns. What pixgate's own requests cost is not deducted.",
        CACHED_PRICE_SHARE * 100.0
    )
}
