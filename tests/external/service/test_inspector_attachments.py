"""What the inspector really displays of an attachment, judged by the pixels on Chromium's screen."""

import io
import json
import threading

from PIL import Image, ImageChops, ImageStat
from playwright.sync_api import Locator, Page, expect

from conftest import Site
from rig import CHAT, Answer, Colour, ask, ask_about_pdf, image_in, raster, svg, wait_until

RED, BLUE = (200, 16, 16), (16, 16, 200)

# Whether the first and the last character of a text are within its box and the window.
ENDS_IN_VIEW = """(text) => [0, text.firstChild.length - 1].map((at) => {
    const range = new Range();
    range.setStart(text.firstChild, at);
    range.setEnd(text.firstChild, at + 1);
    const {x, y, width, height} = range.getBoundingClientRect();
    return document.elementFromPoint(x + width / 2, y + height / 2) === text;
})"""


def on_screen(element: Locator) -> Image.Image:
    element.evaluate("(own) => Promise.all([own, ...own.querySelectorAll('*')].map((image) => image.decode?.()))")
    return Image.open(io.BytesIO(element.screenshot())).convert("RGB")


def colours(images: Locator) -> list[Colour]:
    shots = [on_screen(image) for image in images.all()]
    middles = [shot.crop((shot.width // 2, shot.height // 2, *shot.size)).tobytes()[:3] for shot in shots]
    return [((red + 4) // 8 * 8, (green + 4) // 8 * 8, (blue + 4) // 8 * 8) for red, green, blue in middles]


def test_after_a_restart_the_same_request_number_shows_the_new_picture(site: Site, page: Page) -> None:
    pixgate = site.start()
    page.goto(f"{pixgate.url}/_pixgate/")
    for model, colour in (("before", RED), ("after", BLUE)):
        pixgate.forward(ask(model, raster(Image.new("RGB", (2000, 1000), colour))))
        expect(page.locator("#detail h2")).to_have_text(model)
        expect(page.locator("#detail header a")).to_have_text("Request 1")
        expect(page.locator("#traffic img")).to_have_count(3)
        assert colours(page.locator("#traffic img")) == [colour] * 3
        pixgate.stop()
        pixgate.start()


def test_a_request_that_is_gone_says_so_and_is_not_given_anothers_pictures(site: Site, page: Page) -> None:
    pixgate = site.start()
    pixgate.forward(ask("before", svg(RED)))
    page.goto(f"{pixgate.url}/_pixgate/")
    page.locator("#requests a").click()
    source = page.locator("article img").last.evaluate("(image) => image.src")
    pixgate.stop()
    pixgate.start()
    pixgate.forward(ask("after", svg(BLUE)))
    expect(page.locator("#requests")).to_contain_text("after")
    expect(page.get_by_role("alert")).to_contain_text("no longer kept")
    expect(page.locator("#detail h2")).to_have_text("before")
    plain = page.request.get(source.split("?")[0])
    assert (page.request.get(source).status, plain.status, plain.headers["cache-control"]) == (404, 200, "no-store")
    page.reload()
    expect(page.locator("#detail")).to_contain_text("no longer kept")


def test_a_refusal_that_is_healed_while_the_page_is_open_shows_the_smaller_picture(site: Site, page: Page) -> None:
    released = threading.Event()

    def refuse_large_images(body: bytes) -> Answer:
        released.wait(120)
        parts = json.loads(body)["messages"][-1]["content"]
        if any(isinstance(part, dict) and "image_url" in part and image_in(part).width > 800 for part in parts):
            return 400, b'{"error": {"message": "Image dimensions exceed the maximum of 800 pixels"}}'
        return 200, body

    site.provider.answer = refuse_large_images
    pixgate, request = site.start(), ask("sighted", raster(Image.new("RGB", (1400, 700), RED)))
    page.goto(f"{pixgate.url}/_pixgate/")
    client = threading.Thread(target=pixgate.send, args=(CHAT, json.dumps(request).encode()))
    client.start()
    sent = page.locator("article figure").last
    expect(sent.locator("img")).to_have_js_property("naturalWidth", 1400)
    released.set()
    client.join()
    expect(page.locator("#detail header")).to_contain_text("refusal healed")
    expect(sent).to_contain_text("800\u00d7400")
    assert colours(sent.locator("img")) == [RED]
    assert sent.locator("img").evaluate("(image) => image.naturalWidth") == 800
    expect(page.locator("#detail header")).to_contain_text("tokens saved")


def test_a_long_document_can_be_read_to_its_end_and_stays_while_it_is_read(site: Site, page: Page) -> None:
    pixgate = site.start(profile="llama.cpp", documents={"max_characters": 20_000})
    line = ") Tj 0 -16 Td (".join(["The ferry leaves the north pier at a quarter past six."] * 12)
    request = ask_about_pdf("sighted", *(f"{line} END-{number}" for number in range(1, 35)))
    request["messages"].insert(0, ask("sighted", svg(RED))["messages"][0])
    got = "\n".join(part["text"] for part in pixgate.forward(request))
    page.goto(f"{pixgate.url}/_pixgate/")

    expect(page.locator("article h3")).to_contain_text(["paper.pdf", "img_"])
    card, text = page.locator("article").first, page.locator("article pre").first
    expect(card).to_contain_text("did not get pages 30-34 of 34. To send more, raise documents.max_characters.")
    expect(card.locator("figcaption")).to_contain_text("the text of 29 of 34 pages")
    assert text.text_content() == got and "END-29" in got
    assert text.evaluate("(own) => own.offsetWidth / own.closest('article').offsetWidth") > 0.9
    text.press("End")
    text.scroll_into_view_if_needed()
    assert wait_until(lambda: text.evaluate(ENDS_IN_VIEW) == [False, True])

    pixgate.forward(ask("newer", svg(BLUE)))
    expect(page.locator("#requests a")).to_have_count(2)
    assert text.evaluate(ENDS_IN_VIEW) == [False, True]
    page.locator("#requests a").first.click()
    expect(page.locator("#detail h2")).to_have_text("newer")
    expect(page.locator("#detail h2")).to_be_in_viewport()


def test_tiles_are_put_back_so_that_both_sides_show_the_same_spot(site: Site, page: Page) -> None:
    stripes = Image.new("RGB", (400, 3000), RED)
    for top in range(0, 3000, 140):
        stripes.paste(BLUE, (top // 10, top, 400, top + 70))
    pixgate = site.start()
    pixgate.forward(ask("sighted", raster(stripes)))
    page.goto(f"{pixgate.url}/_pixgate/")
    page.get_by_role("button", name="The original").click()
    page.get_by_role("button", name="Actual size").click()
    left, right = page.locator(".zoomed").all()
    assert left.locator("img").evaluate("(image) => image.clientWidth") == 400 and right.locator("img").count() > 1
    for top in (1300, 2300):
        left.evaluate("(own, top) => own.scrollTo(0, top)", top)
        expect(right).to_have_js_property("scrollTop", top)
        inside = (4, 4, 396, 500)
        difference = ImageChops.difference(on_screen(left).crop(inside), on_screen(right).crop(inside))
        assert max(ImageStat.Stat(difference).mean) < 3


def test_a_reduced_preview_is_not_called_the_original(site: Site, page: Page) -> None:
    pixgate = site.start()
    pixgate.forward(ask("sighted", raster(Image.new("RGB", (2000, 1000), RED), "BMP")))
    page.goto(f"{pixgate.url}/_pixgate/")
    expect(page.locator("article figcaption").first).to_contain_text("(preview, reduced to 1568\u00d7784)")
