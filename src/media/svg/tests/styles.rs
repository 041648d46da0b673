//! Tests of the CSS cascade and of colours.

use super::*;

fn fill_under(sheet: &str, attributes: &str) -> [u8; 4] {
    centre(svg(&format!(
        r#"<style>{sheet}</style><g class="outer"><rect id="r" width="400" height="120" {attributes}/></g>"#
    )))
}

#[test]
fn every_colour_syntax_is_resolved() {
    for value in [
        "rgb(0 128 0 / 100%)",
        "hsl(120deg 100% 25.1%)",
        "oklch(0.51975 0.17686 142.495)",
        "light-dark(green, red)",
        "var(--unknown, var(--nor-this, green))",
        "color-mix(in srgb, lime 50.2%, black)",
        "color(srgb 0 0.502 0)",
        "hsl(from red calc(h + 120) s clamp(0, l - 24.9, 100) / alpha)",
        "color(from color(from white srgb-linear clamp(0,((0.2*r + 0.8*g) - 0.175)*1e9,1) 0 0 / 1) srgb 0 calc(1 + -0.498*r) 0)",
        "rgb(from #800000 min(g, b) max(r, 1) 0%)",
        "oklch(from green l c h)",
        "lch(from green l c h)",
        "lab(from green l a b)",
        "hwb(from green h w b)",
        "GREEN",
    ] {
        assert_eq!(fill_under("", &format!(r#"fill="{value}""#)), GREEN, "{value}");
        assert_eq!(fill_under(&format!("rect{{fill:{value}}}"), ""), GREEN, "{value}");
    }
}

#[test]
fn the_cascade_picks_the_value_that_a_browser_picks() {
    for (sheet, attributes) in [
        (":root{--ink:red}.outer{--ink:green}rect{fill:var(--ink)}", ""),
        (":root{--ink:var(--rgb);--rgb:0 128 0}.outer{--rgb:9 9 9}rect{fill:rgb(var(--ink))}", ""),
        (":root{--a:var(--b);--b:var(--a)}rect{fill:var(--a,green)}", ""),
        ("#r{fill:green}rect{fill:red}", r#"fill="red""#),
        ("rect{fill:red!important}#r{fill:green !important}", r#"style="fill:red""#),
        ("rect{fill:green}", r#"style="undefined;fill:nonsense""#),
        ("rect{fill:green}@media (prefers-color-scheme: dark){rect{fill:red}}", ""),
        ("@import url(a;b);@keyframes k{to{fill:red}}/* } */@media screen{rect{fill:green}}", ""),
        ("svg{color-scheme:dark}", r#"fill="light-dark(red,green)""#),
        ("rect{fill:green;--w:50px;width:calc((var(--w) + 10px) * 8 / 2)}", ""),
        ("rect{fill:green;height:auto;width:calc(100% - 1px)}", ""),
        ("g{color:green}", r#"fill="currentcolor""#),
        ("rect{fill:green;opacity:0;animation:appear 1s forwards}@keyframes appear{to{opacity:1}}", ""),
        ("rect{fill:green;transform:translateX(-500px)}", r#"x="500""#),
    ] {
        assert_eq!(fill_under(sheet, attributes), GREEN, "{sheet}");
    }
}

#[test]
fn the_root_background_fills_the_canvas() {
    assert_eq!(centre(r#"<svg viewBox="0 0 9 9" style="background: green"></svg>"#), GREEN);
    assert_eq!(centre(r#"<svg viewBox="0 0 9 9" style="background-color: transparent"></svg>"#), CLEAR);
}

#[test]
fn alpha_is_not_premultiplied() {
    assert_eq!(fill_under("", r#"fill="rgb(255 255 255 / 0.2)""#), [255, 255, 255, 51]);
}

#[test]
fn a_rule_that_cannot_be_applied_is_reported() {
    for (selector, expected) in
        [("rect:nth-child(2)", true), ("g ~ rect", true), ("rect:focus-within", false), ("g *", false)]
    {
        let drawing = svg(&format!(r#"<style>{selector} {{ fill: red }}</style><rect width="400" height="120"/>"#));
        assert_eq!(try_draw(drawing, &recipe()).unwrap().undrawn.styles, expected, "{selector}");
    }
}
