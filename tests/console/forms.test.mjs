// Skills' forms, and typed questions.

import assert from "node:assert/strict";
import { test } from "node:test";
import { DESK, choose, field, idle, press, see, send, serve, texts, visit } from "./support.mjs";

const probe = await serve("probe");
const desk = await serve(DESK);

const PARCEL = {
  label: "",
  note: "",
  size: "Large",
  gift: false,
  day: "2027-03-05",
  pickup: "2027-03-05T08:30:00Z",
  place: [-1.5, 2],
  extras: { tape: 1 },
  pay: { Card: { number: "4242" } },
  route: { by: "Air", airport: "OSL" },
  tree: { next: {} },
};

test("makes a skill's form from its schema", () =>
  visit(probe, async (page) => {
    await choose(page, "total");
    for (const [index, [quantity, cents]] of [
      ["2", "150"],
      ["3", "10"],
      ["9", "9"],
    ].entries()) {
      if (index) await press(page, "Add to lines");
      await field(page, "quantity").fill(quantity);
      await field(page, "cents").fill(cents);
    }
    for (const [text, fault] of [
      ["1.5", "Enter a whole number."],
      ["4294967296", "At most 4294967295."],
    ]) {
      await field(page, "cents").fill(text);
      assert.equal(await field(page, "cents").evaluate((input) => input.validationMessage), fault);
    }
    await press(page, "Remove");
    await send(page);
    await see(page, ".agent", '"cents": 330');
    await press(page, "Edit as JSON");
    await field(page, "Input as JSON").fill('{"order": {"lines": "none"}}');
    await send(page);
    await see(page, "#log [role=alert]", "order.lines");
  }));

test("has controls for maps, enums with data, dates, empty strings, tuples and recursive types", () => {
  const use = async (page) => {
    await choose(page, "ship");
    await see(page, "#fields small", '<b id="planted">');
    await page.getByLabel("Send note empty").check();
    await page.getByLabel("size").selectOption("Large");
    await page.getByRole("radio", { name: "No", exact: true }).check();
    await page.locator("input[type=date]").fill("2027-03-05");
    await page.locator("input[type=datetime-local]").fill("2027-03-05T09:30");
    await field(page, "place 1").fill("-1.5");
    await field(page, "place 2").fill("2");
    for (const value of ["1", "2"]) {
      await press(page, "Add to extras");
      await field(page, "extras key").fill("tape");
      await field(page, "extras value").fill(value);
    }
    await page.getByLabel("Kind of pay").selectOption("Card");
    await field(page, "number").fill("4242");
    await page.getByLabel("Kind of route").selectOption("Air");
    await field(page, "airport").fill("OSL");
    await page.getByLabel("Include next").check();
    const names = await texts(page, ".field:not(.unlabelled) > :is(label, legend)");
    assert.deepEqual(
      names.filter((name) => /Card|Air|by/.test(name)),
      [],
    );

    await press(page, "Send");
    await see(page, "#fault", "extras has the same key twice.");
    await press(page, "Remove");
    assert.deepEqual((await send(page)).parts[0].data, { parcel: PARCEL });
    await see(page, "#state", "completed");
  };
  return visit(desk, use, { timezoneId: "Europe/Oslo" });
});

test("carries what was typed from JSON back to the form, or says that it cannot", () =>
  visit(desk, async (page) => {
    await choose(page, "ship");
    await press(page, "Edit as JSON");
    const surplus = JSON.stringify({ parcel: { ...PARCEL, surplus: 1 } });
    await field(page, "Input as JSON").fill(surplus);
    await press(page, "Back to the form");
    await see(page, "#fields [role=alert]", "cannot show");
    assert.equal(await field(page, "Input as JSON").inputValue(), surplus);

    const parcel = { ...PARCEL, pay: { Voucher: "FREE" }, route: { by: "Road" } };
    await field(page, "Input as JSON").fill(JSON.stringify({ parcel }));
    await press(page, "Back to the form");
    assert.equal(await field(page, "Voucher").inputValue(), "FREE");
    assert.deepEqual((await send(page)).parts[0].data, { parcel });
  }));

test("keeps a draft while a form is sent, and a form while a draft is written", () =>
  visit(probe, async (page) => {
    await field(page, "Message").fill("half a thought");
    await choose(page, "total");
    await field(page, "quantity").fill("2");
    await field(page, "cents").fill("5");
    assert.equal((await send(page)).parts.length, 1);
    await see(page, "#state", "completed");
    await choose(page, "Chat");
    assert.equal(await field(page, "Message").inputValue(), "half a thought");
    await choose(page, "total");
    assert.equal(await field(page, "cents").inputValue(), "5");
  }));

test("keeps an answer that is refused", () =>
  visit(probe, async (page) => {
    await choose(page, "sum");
    await field(page, "first").fill("3");
    await send(page);
    await see(page, ".agent", "6 plus what?");
    await press(page, "Edit as JSON");
    await field(page, "Answer as JSON").fill('"many"');
    await send(page);
    await see(page, ".agent", "The answer must");
    await idle(page);
    assert.equal(await field(page, "Answer as JSON").inputValue(), '"many"');
  }));

test("asks a typed question with a form, keeps large integers exact, and times the steps", () =>
  visit(probe, async (page) => {
    await choose(page, "sum");
    await field(page, "first").fill("9007199254740993");
    await send(page);
    await see(page, ".agent", "18014398509481986 plus what?");
    await field(page, "Answer").fill("2");
    const [part] = (await send(page)).parts;
    assert.match(JSON.stringify(part.metadata), /"type":"structured_input","id":"more-1-/);
    await see(page, ".agent", "18014398509481989 for anyone");
    await see(page, '#tape li:has-text("Step inc") pre', "18014398509481989");
    await see(page, '#tape li:has-text("Step double") .took', /\d m?s/);
    await see(page, "#timeline", /Step add.*add,.*Step inc.*inc,/);
  }));

test("refuses a large integer where the browser would round it", () => {
  const use = async (page) => {
    await choose(page, "sum");
    await field(page, "first").fill("9007199254740993");
    assert.match(await field(page, "first").evaluate((input) => input.validationMessage), /above 2\^53/);
  };
  return visit(probe, use, { prepare: (page) => page.addInitScript(() => delete JSON.rawJSON) });
});
