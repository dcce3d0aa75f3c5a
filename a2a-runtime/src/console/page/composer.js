// Where a message is written: as text, in a skill's form, or as the answer to a question.

import { button, byId, el, fill, focusIn, reason, redraw } from "./dom.js";
import { schemaForm } from "./form.js";

/** @import { Skill } from "./card.js" */
/** @import { Field } from "./controls.js" */
/** @import { Item } from "./dom.js" */
/** @import { Schema } from "./schema.js" */
/** @typedef {{ taskId: string, id?: string, schema?: Schema }} Question */
/** @typedef {{ text?: string, data?: unknown, files: File[] }} Draft */

const form = byId("composer", "form");
const fields = byId("fields");
const text = byId("text", "textarea");
const picker = byId("picker", "input");
const sendButton = byId("send", "button");

/** Its second click would go to whatever the first has brought up. @param {MouseEvent} event */
const isDoubleClick = (event) => event.detail > 1;

export class Composer {
  /** @type {File[]} */
  files = [];
  /** Forms keep what was typed into them while something else is shown. @type {Map<string, Field>} */
  forms = new Map();
  /** @type {Field | undefined} */
  shown;

  /** @param {(draft: Draft) => void} onSend */
  constructor(onSend) {
    this.onSend = onSend;
    form.onsubmit = (event) => {
      event.preventDefault();
      if (!sendButton.hidden) this.submit();
    };
    sendButton.onclick = (event) => {
      if (isDoubleClick(event)) event.preventDefault();
    };
    form.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      const inProse = event.target instanceof HTMLTextAreaElement && !event.target.matches(".json");
      if (event.repeat) return event.preventDefault();
      if (!inProse && !event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      form.requestSubmit();
    };
    byId("attach").onclick = () => picker.click();
    picker.onchange = () => {
      this.attach([...this.files, ...(picker.files ?? [])]);
      picker.value = "";
    };
  }

  submit() {
    const { files, shown } = this;
    try {
      if (shown) this.onSend({ data: shown.read(), files });
      else if (text.value.trim()) this.onSend({ text: text.value, files });
      else if (files.length) this.onSend({ files });
    } catch (error) {
      fill(byId("fault"), reason(error));
    }
  }

  /** Clears what has gone out, and nothing else. @param {Draft} draft */
  take(draft) {
    if (draft.text === text.value) text.value = "";
    this.attach(this.files.filter((file) => !draft.files.includes(file)));
    fill(byId("fault"));
  }

  /** Gives a refused message back, to be mended. @param {Draft} draft */
  giveBack(draft) {
    text.value ||= draft.text ?? "";
    this.attach([...draft.files, ...this.files]);
  }

  /** @param {File[]} files */
  attach(files) {
    this.files = files;
    /** @param {File} file */
    const chip = (file) => {
      const node = button(`${file.name} ×`, () => this.attach(files.filter((other) => other !== file)), "chip");
      node.ariaLabel = `Remove ${file.name}`;
      return node;
    };
    fill(byId("attached"), ...files.map(chip));
  }

  focus() {
    if (text.hidden) focusIn(fields);
    else text.focus();
  }

  /** @param {string} owner @param {Schema} schema @param {string} name */
  formFor(owner, schema, name) {
    const key = `${owner} ${JSON.stringify(schema)}`;
    const known = this.forms.get(key) ?? schemaForm(schema, name);
    this.forms.set(key, known);
    return known;
  }

  /** The group takes the focus, so that a stray Enter approves nothing. @returns {Item} */
  yesOrNo() {
    /** @param {boolean} data */
    const answer = (data) => (/** @type {MouseEvent} */ event) => {
      if (!isDoubleClick(event)) this.onSend({ data, files: [] });
    };
    const group = { className: "row yes-or-no", role: "group", ariaLabel: "Answer", tabIndex: -1 };
    const make = () => el("div", group, button("Yes", answer(true), "primary"), button("No", answer(false), ""));
    return { key: "yes-or-no", version: "", make };
  }

  /**
   * A question goes before the chosen skill.
   * @param {Skill | undefined} skill
   * @param {Question | undefined} question
   */
  show(skill, question) {
    const hadFocus = form.contains(document.activeElement);
    const before = fields.firstChild;
    const isYesOrNo = question?.schema?.type === "boolean";

    this.shown = undefined;
    if (question?.schema && !isYesOrNo) {
      this.shown = this.formFor(`${question.taskId} ${question.id}`, question.schema, "Answer");
    } else if (!question && skill?.schema) {
      this.shown = this.formFor(skill.id, skill.schema, "Input");
    }
    if (isYesOrNo) redraw(fields, [this.yesOrNo()]);
    else if (before !== (this.shown?.node ?? null)) fill(fields, this.shown?.node);

    text.hidden = isYesOrNo || Boolean(this.shown);
    sendButton.hidden = isYesOrNo;
    byId("attach").hidden = isYesOrNo;
    form.classList.toggle("asking", Boolean(question));
    form.classList.toggle("deciding", isYesOrNo);
    this.showPrompt(skill, question);
    if (hadFocus && before !== fields.firstChild) this.focus();
  }

  /** @param {Skill | undefined} skill @param {Question | undefined} question */
  showPrompt(skill, question) {
    const title = question ? "The agent is waiting for you" : skill?.name;
    const examples = question ? [] : (skill?.examples ?? []);
    /** @param {string} example @param {MouseEvent} event */
    const tryIt = (example, event) => isDoubleClick(event) || this.onSend({ text: example, files: [] });
    /** @type {Item[]} */
    const items = title ? [{ key: "title", version: title, make: () => el("b", "", title) }] : [];
    for (const example of examples) {
      items.push({
        key: `try ${example}`,
        version: "",
        make: () => button(example, (event) => tryIt(example, event), "chip"),
      });
    }
    redraw(byId("prompt"), items);
  }
}
