"""The inspector in headless Chromium."""

import json
import socket
import threading
from typing import Literal

import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import Browser, Locator, Page, expect

from conftest import Site
from rig import CHAT, Answer, Json, Provider, ask, data_url, raster, saying, svg

RED, BLUE = (200, 16, 16), (16, 16, 200)
HOSTILE = '</pre></bdi><img src=x onerror="document.title=1"><script>document.title=2</script>\u202e' + "W" * 150

# The lowest contrast of any visible text with what lies behind it, as WCAG defines it.
LOWEST_CONTRAST = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    const luminance = (colours) => {
        for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((value) => value / 255)
            .map((value) => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (node) => node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
    const lettered = [...document.body.querySelectorAll("*")].filter((element) => element.checkVisibility() &&
        [...element.childNodes].some((node) => node instanceof Text && node.data.trim()));
    return Math.min(...lettered.map((element) => {
        const ratio = luminance([getComputedStyle(element).color]) / luminance(behind(element));
        return Math.max(ratio, 1 / ratio);
    }));
}"""

# The plain words in an element that are spread over two lines.
BROKEN_WORDS = """(element) => {
    const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), broken = [];
    while (texts.nextNode()) {
        for (const word of texts.currentNode.data.matchAll(/[a-z]+/gi)) {
            const range = new Range();
            range.setStart(texts.currentNode, word.index);
            range.setEnd(texts.currentNode, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(word[0]);
        }
    }
    return broken;
}"""


def widths(images: Locator) -> list[int]:
    script = "async (img) => { img.loading = 'eager'; await img.decode(); return img.naturalWidth; }"
    return [image.evaluate(script) for image in images.all()]


def history(*urls: str) -> Json:
    turns = [[*ask("sighted", url)["messages"], {"role": "assistant", "content": "Seen."}] for url in urls]
    return {"model": "sighted", "messages": [message for turn in turns for message in turn][:-1]}


def test_an_empty_page_tells_how_to_connect_and_fills_by_itself_behind_a_token(site: Site, page: Page) -> None:
    pixgate, prefix = site.start(access={"token": "made-up"}), "/_pixgate/key/made-up"
    asked: list[str] = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{pixgate.url}{prefix}/_pixgate")
    expect(page.locator("#welcome")).to_contain_text(f"OPENAI_BASE_URL={pixgate.url}{prefix}/v1")

    pixgate.forward(ask("sighted"), prefix)
    expect(page.locator("#requests")).to_contain_text("1 request without attachments")
    pixgate.forward(ask("sighted", raster(Image.new("RGB", (2000, 1000), RED)), data_url("image/png", b"")), prefix)
    expect(page.locator("#welcome")).to_be_hidden()
    expect(page.locator("article.omitted")).to_contain_text("[image omitted: the image is empty")
    expect(page.locator("article.refitted figcaption")).to_contain_text(["2000\u00d71000", "1568\u00d7784"])
    assert widths(page.locator("article.refitted img")) == [2000, 1568]
    assert all(url.startswith(f"{pixgate.url}{prefix}/_pixgate") for url in asked)
    assert "/favicon.ico" not in site.provider.gets


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_hostile_words_stay_text_and_all_is_legible(site: Site, page: Page, scheme: Literal["light", "dark"]) -> None:
    def refuse_images(body: bytes) -> Answer:
        refusal = json.dumps({"error": {"message": "This model does not support image input"}}).encode()
        return (400, refusal) if b"image_url" in body else (200, body)

    site.provider.answer = refuse_images
    pixgate = site.start(auxiliary=Provider(lambda _: saying(HOSTILE)).as_describer())
    pixgate.forward(ask(HOSTILE, svg(RED, "<script>document.title=3</script>")))
    page.emulate_media(color_scheme=scheme)
    page.goto(f"{pixgate.url}/_pixgate/")
    expect(page.locator("#detail h2")).to_have_text(HOSTILE)
    expect(page.locator("article pre")).to_contain_text(HOSTILE)
    expect(page.locator("#requests")).to_contain_text("refusal healed")
    expect(page.locator("#models td")).to_contain_text([HOSTILE, site.provider.url, "text-only"])
    assert page.title() == "pixgate inspector" and page.locator("main script, img[src=x]").count() == 0

    is_dark = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 128")
    assert is_dark == (scheme == "dark") and page.evaluate(LOWEST_CONTRAST) >= 4.5
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    assert (
        page.request.get(f"{pixgate.url}/_pixgate/requests/1/images/0/original").headers["content-type"] == "image/png"
    )


def test_the_keyboard_reaches_everything_and_keeps_its_place(site: Site, page: Page) -> None:
    pixgate = site.start()
    pixgate.forward(ask("first", *(raster(Image.new("RGB", (32 + index, 32))) for index in range(21))))
    pixgate.forward(ask("second", svg(RED)))
    page.goto(f"{pixgate.url}/_pixgate/")
    title, focused = page.locator("#detail h2"), page.locator(":focus")
    expect(title).to_have_text("second")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    expect(title).to_have_text("first")

    pixgate.forward(ask("third", svg(BLUE)))
    expect(page.locator("#requests a")).to_have_count(3)
    expect(focused).to_contain_text("first")
    expect(page.locator("article")).to_have_count(20)
    for _ in range(42):
        page.keyboard.press("Tab")
    expect(focused).to_have_text("Show more (1)")
    page.keyboard.press("Enter")
    expect(focused).to_contain_text("32\u00d732")

    page.locator("#requests [aria-current=true]").press("Home")
    expect(title).to_have_text("third")


def test_it_shows_the_cut_moving_and_outlives_a_restart(site: Site, page: Page) -> None:
    pixgate = site.start(vision={"replay_recent_images": 1, "keep_originals": "0"})
    page.goto(f"{pixgate.url}/_pixgate/")
    pixgate.forward(history(svg(RED)))
    pixgate.forward(history(svg(RED), svg(BLUE)))
    expect(page.locator("#detail")).to_contain_text("1 image dropped from the history. That is more than")
    expect(page.locator("article.rasterized")).to_contain_text("Not kept")

    pixgate.stop()
    expect(page.get_by_role("status")).to_contain_text("does not answer")
    pixgate.start()
    expect(page.locator("#welcome h2")).to_contain_text("since pixgate restarted at")
    pixgate.forward(ask("anew", svg(RED)))
    expect(page.locator("#detail h2")).to_have_text("anew")
    expect(page.locator("#requests li")).to_have_count(1)


def test_a_failure_shows_its_cause_the_upstream_and_the_providers_words(site: Site, page: Page) -> None:
    site.provider.answer = lambda _: (401, b'{"error": {"message": "No account has the key sk-made-up-1234"}}')
    pixgate = site.start()
    pixgate.send(CHAT, json.dumps(ask("sighted")).encode(), {"authorization": "Bearer sk-made-up-1234"})
    page.goto(f"{pixgate.url}/_pixgate/")
    details = page.locator("#detail")
    expect(details.locator("pre")).to_contain_text("No account has the key")
    expect(details).to_contain_text(f"Upstream: {site.provider.url}")
    expect(details).not_to_contain_text("sk-made-up-1234")

    site.provider.stop()
    pixgate.send(CHAT, json.dumps(ask("sighted")).encode())
    expect(details).to_contain_text("502 failed")
    expect(details).to_contain_text("refused", ignore_case=True)
    pixgate.send(CHAT, json.dumps(ask("sighted", svg(RED))).encode())
    expect(details.locator("figcaption").last).to_contain_text("Prepared, not sent")
    page.locator("#requests a").last.click()
    expect(details).to_contain_text("401 refused")
    site.provider.start()


def test_a_healed_refusal_shows_each_step_and_its_lesson_can_be_forgotten(site: Site, page: Page) -> None:
    site.provider.answer = lambda body: (400, b'{"error": "Zorp"}') if b"image_url" in body else (200, body)
    pixgate = site.start()
    pixgate.forward(ask("unlisted", svg(RED)))
    page.goto(f"{pixgate.url}/_pixgate/")
    steps = page.locator(".recovery li")
    expect(steps.first).to_contain_text("Zorp")
    expect(steps.last).to_contain_text("answered")
    assert steps.count() >= 4
    expect(page.locator("#models")).to_contain_text("text-only")
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.locator("#models").evaluate(BROKEN_WORDS) == []
    forget = page.locator("#models button")
    lesson = f"{pixgate.url}/_pixgate/models/{forget.get_attribute('data-lesson')}"
    forget.click()
    expect(page.locator("#learned")).to_be_hidden()
    expect(page.locator(".recovery button")).to_be_disabled()
    assert page.request.delete(lesson).status == 404
    assert json.loads(pixgate.send("/_pixgate/models")[1]) == []


def test_an_image_without_a_description_says_why(site: Site, page: Page) -> None:
    pixgate = site.start(auxiliary=Provider(lambda _: (401, b"{}")).as_describer())
    pixgate.forward(ask("blind", svg(RED)))
    page.goto(f"{pixgate.url}/_pixgate/")
    expect(page.locator("article")).to_contain_text("The describer failed: it answered 401")


def test_text_that_became_too_small_names_the_settings_that_help(site: Site, page: Page) -> None:
    screenshot = Image.new("RGB", (1200, 600), "white")
    lines = (" ".join(f"Order {row * 977 + column * 31} shipped" for column in range(8)) for row in range(24))
    ImageDraw.Draw(screenshot).multiline_text((8, 8), "\n".join(lines), "black", spacing=8, font_size=14)
    pixgate = site.start(vision={"max_edge_pixels": 400, "tile_dense": False})
    pixgate.forward(ask("sighted", raster(screenshot)))
    page.goto(f"{pixgate.url}/_pixgate/")
    expect(page.locator("article")).to_contain_text("too small to read. To send more, raise vision.max_edge_pixels.")


def test_tiles_are_numbered_and_a_document_shows_its_text(site: Site, page: Page) -> None:
    pixgate = site.start(profile="llama.cpp")
    request = ask("sighted", raster(Image.new("RGB", (400, 3000), RED)))
    table = {"filename": "ferries.csv", "file_data": data_url("text/csv", b"pier,time\nNorth,06:15\n")}
    request["messages"][0]["content"].append({"type": "file", "file": table})
    pixgate.forward(request)
    page.goto(f"{pixgate.url}/_pixgate/")
    expect(page.locator(".tile-number")).to_have_text(["1", "2"])
    expect(page.locator("#requests")).to_contain_text("1 file converted")
    expect(page.locator("article.converted pre")).to_contain_text("06:15")


def test_a_request_is_listed_while_it_waits_and_after_its_client_left(site: Site, page: Page) -> None:
    released = threading.Event()
    site.provider.answer = lambda body: (200 if released.wait(120) else 500, body)
    pixgate, body = site.start(), json.dumps(ask("sighted", svg(RED)))
    page.goto(f"{pixgate.url}/_pixgate/")
    with socket.create_connection(("127.0.0.1", pixgate.port)) as client:
        client.sendall(f"POST {CHAT} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
        expect(page.locator("#requests")).to_contain_text("waiting for the provider")
    expect(page.locator("#requests")).to_contain_text("the client left")
    expect(page.locator("#detail")).to_contain_text("Cause: the client left")
    expect(page.locator("#requests li")).to_have_count(1)
    released.set()


def test_a_request_that_was_not_inspected_and_a_failed_read_are_called_that(site: Site, page: Page) -> None:
    pixgate = site.start()
    pixgate.send(CHAT, json.dumps(ask("sighted", svg(RED))).encode(), {"x-pixgate": "off"})
    page.route("**/requests/1", lambda route: route.abort())
    page.goto(f"{pixgate.url}/_pixgate/")
    expect(page.locator("#requests")).to_contain_text("1 request not inspected (x-pixgate: off)")
    expect(page.locator("#detail")).to_have_text("It could not be loaded; trying again.")
    page.unroute("**/requests/1")
    expect(page.locator("#detail")).to_contain_text("not inspected")


def test_the_large_view_zooms_and_calls_a_preview_a_preview(site: Site, page: Page) -> None:
    pixgate = site.start()
    pixgate.forward(ask("sighted", raster(Image.new("RGB", (400, 200), RED), "TIFF")))
    page.goto(f"{pixgate.url}/_pixgate/")
    page.get_by_role("button", name="The original").click()
    expect(page.locator("#viewer figcaption").first).to_contain_text("Original (preview) · TIFF 400\u00d7200")
    assert widths(page.locator("#requests .thumbnail")) == [96]
    shown_widths = "images => images.map((image) => image.clientWidth)"
    before, after = page.locator("#viewer img").evaluate_all(shown_widths)
    page.get_by_label("Zoom").fill("3")
    assert page.locator("#viewer img").evaluate_all(shown_widths) == pytest.approx([3 * before, 3 * after], rel=0.05)
    page.keyboard.press("Escape")
    expect(page.locator("#viewer")).to_be_hidden()


def test_a_chosen_request_stays_selected_and_its_link_opens_it(site: Site, page: Page) -> None:
    pixgate = site.start()
    pixgate.forward(ask("first", svg(RED)))
    page.goto(f"{pixgate.url}/_pixgate/")
    page.locator("#requests a").click()
    page.locator("h1").click()
    pixgate.forward(ask("second", svg(BLUE)))
    expect(page.locator("#requests a")).to_have_count(2)
    expect(page.locator("#detail h2")).to_have_text("first")
    page.reload()
    expect(page.locator("#detail h2")).to_have_text("first")
    page.get_by_role("link", name="Follow the newest").click()
    expect(page.locator("#detail h2")).to_have_text("second")


def test_the_browsers_own_requests_reach_no_provider(site: Site, page: Page) -> None:
    pixgate = site.start()
    page.goto(f"{pixgate.url}/_pixgate/healthz")
    page.evaluate("Object.assign(new Image(), {src: '/favicon.ico'}).decode().catch(() => null)")
    pixgate.send("/v1/files")
    page.goto(f"{pixgate.url}/_pixgate/")
    expect(page.locator("#requests li")).to_have_count(1)
    expect(page.locator("#welcome")).to_be_visible()
    assert site.provider.gets == ["/v1/files"]


def test_a_missing_token_gets_a_page_that_says_where_it_goes(site: Site, page: Page) -> None:
    page.goto(f"{site.start(access={'token': 'made-up'}).url}/_pixgate/")
    expect(page.locator("body")).to_contain_text("/_pixgate/key/")
    assert page.evaluate("document.contentType") == "text/html"


def test_a_page_of_another_origin_cannot_show_the_images(site: Site, browser: Browser) -> None:
    pixgate, page = site.start(), browser.new_page()
    pixgate.forward(ask("sighted", svg(RED)))
    image = "/_pixgate/requests/1/images/0/sent/0"
    assert pixgate.send(image)[0] == 200
    page.goto(site.provider.url)
    load = "url => Object.assign(new Image(), {src: url}).decode().then(() => 'shown', () => 'refused')"
    with page.expect_event("requestfailed") as failed:
        assert page.evaluate(load, pixgate.url + image) == "refused"
    assert "NotSameOrigin" in str(failed.value.failure)


def test_a_changed_token_is_no_outage_and_ends_the_polling(site: Site, page: Page) -> None:
    pixgate = site.start(access={"token": "made-up"})
    page.clock.install()
    page.goto(f"{pixgate.url}/_pixgate/key/made-up/_pixgate/")
    expect(page.get_by_role("status")).to_have_text("Live")
    pixgate.stop()
    pixgate.environment["PIXGATE_ACCESS_TOKEN"] = "another"
    pixgate.start()
    expect(page.get_by_role("status")).to_contain_text("access token has changed")
    page.evaluate("() => { window.fetches = 0; window.fetch = () => window.fetches++; }")
    page.clock.run_for(30_000)
    assert page.evaluate("window.fetches") == 0
