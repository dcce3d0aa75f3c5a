// The conversation: what is sent, and what streams back.

import { STRUCTURED_INPUT, badge, button, byId, el, fill, following, partViews, reason, stateWord } from "./dom.js";
import { focusIn, schemaForm } from "./form.js";
import { inspect } from "./rpc.js";

/** @import { Part } from "./dom.js" */
/** @import { Field, Schema } from "./form.js" */
/** @import { Agent, Call } from "./rpc.js" */
/** @typedef {{ messageId: string, role: string, parts: Part[], contextId?: string, metadata?: any }} Message */
/** @typedef {{ state: string, message?: Message }} Status */
/** @typedef {{ artifactId: string, name?: string, parts: Part[] }} Artifact */
/** @typedef {{ id: string, name: string, description: string, schema?: Schema, examples?: string[] }} Skill */

const [log, text, picker] = [byId("log"), byId("text", "textarea"), byId("picker", "input")];
const [composer, send, cancel] = [byId("composer", "form"), byId("send", "button"), byId("cancel", "button")];

/** @param {string} state */
const isWaiting = (state) => stateWord(state).endsWith("-required");
/** @param {string} state */
export const isRunning = (state) => ["submitted", "working"].includes(stateWord(state));
/** @param {string} state */
export const isOpen = (state) => isWaiting(state) || isRunning(state);

/** @param {File} file @returns {Promise<Part>} */
function filePart(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(reader.error);
    reader.onload = () => {
      const raw = String(reader.result).split(";base64,")[1] ?? "";
      resolve({ raw, filename: file.name, mediaType: file.type || "application/octet-stream" });
    };
    reader.readAsDataURL(file);
  });
}

/** One conversation. It takes over the chat's controls from the one before it. */
export class Chat {
  /** @type {string | undefined} */
  contextId;
  /** @type {{ id: string, state: string } | undefined} */
  task;
  /** @type {Skill & { form?: Field } | undefined} */
  skill;
  /** What the task waits for. @type {{ id?: string, form?: Field } | undefined} */
  question;
  /** @type {File[]} */
  files = [];
  /** Messages and artifacts by id, as a task's snapshot repeats them. @type {Map<string, HTMLElement>} */
  shown = new Map();
  busy = false;
  closed = new AbortController();

  /** @param {Agent} agent @param {(taskId: string) => void} onTask Told when a task moves. */
  constructor(agent, onTask) {
    this.agent = agent;
    this.onTask = onTask;
    composer.onsubmit = (event) => {
      event.preventDefault();
      if (!this.busy) this.submit().catch((error) => this.complain(error));
    };
    composer.onkeydown = (event) => {
      const inProse = event.target instanceof HTMLTextAreaElement && !event.target.matches(".json");
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      if (!inProse && !event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      composer.requestSubmit();
    };
    cancel.onclick = () => this.cancel().catch((error) => this.complain(error));
    byId("attach").onclick = () => picker.click();
    picker.onchange = () => {
      this.attach([...this.files, ...(picker.files ?? [])]);
      picker.value = "";
    };
    fill(log);
    this.attach([]);
    this.render();
  }

  /** Stops listening. The task goes on, and can be picked up from the list. */
  close() {
    this.closed.abort();
  }

  /** With no skill, the agent routes the message. @param {Skill} [skill] */
  choose(skill) {
    this.skill = skill && { ...skill, form: skill.schema && schemaForm(skill.schema, "Input") };
    this.question = undefined;
    this.render();
  }

  focus() {
    if (text.hidden) focusIn(byId("fields"));
    else text.focus();
  }

  /** @param {File[]} files */
  attach(files) {
    this.files = files;
    /** @param {File} file */
    const chip = (file) => {
      const node = button(`${file.name} ×`, () => this.attach(files.filter((other) => other !== file)), "chip");
      return Object.assign(node, { ariaLabel: `Remove ${file.name}` });
    };
    fill(byId("attached"), ...files.map(chip));
  }

  render() {
    const { skill, question, task } = this;
    const [fields, form] = [byId("fields"), (question ?? skill)?.form];
    const hadFocus = composer.contains(document.activeElement);
    const changed = fields.firstChild !== (form?.node ?? null);
    /** @param {string} example */
    const tryIt = (example) => button(example, () => this.start([{ text: example }]), "chip");
    following(log, () => {
      if (question) fill(byId("prompt"), el("b", "", "The agent is waiting for you"));
      else fill(byId("prompt"), skill && el("b", "", skill.name), ...(skill?.examples ?? []).map(tryIt));
      if (changed) fill(fields, form?.node);
      text.hidden = Boolean(form);
    });
    composer.classList.toggle("asking", Boolean(question));
    log.ariaBusy = send.ariaDisabled = String(this.busy);
    const lostFocus = document.activeElement === cancel;
    cancel.hidden = !task || !isOpen(task.state);
    fill(byId("state"), task && badge(task.state));
    if (hadFocus && (changed || (lostFocus && cancel.hidden))) this.focus();
  }

  async submit() {
    const { question, files } = this;
    const form = (question ?? this.skill)?.form;
    const draft = form ? "" : text.value;
    const metadata = question?.id ? { [STRUCTURED_INPUT]: { type: "structured_input", id: question.id } } : undefined;
    /** @type {Part[]} */
    const parts = form ? [{ data: form.read(), metadata }] : draft.trim() ? [{ text: draft }] : [];
    this.busy = true;
    parts.push(...(await Promise.all(files.map(filePart)).finally(() => (this.busy = false))));
    if (!parts.length) return;
    text.value = "";
    this.attach([]);
    if (await this.start(parts)) return;
    // A refused message is given back to be mended.
    text.value ||= draft;
    this.attach([...files, ...this.files]);
  }

  /** Sends a message, and tells whether the agent took it. @param {Part[]} parts */
  async start(parts) {
    if (this.busy) return false;
    const { question, skill, contextId } = this;
    const message = {
      messageId: crypto.randomUUID(),
      role: "ROLE_USER",
      contextId,
      taskId: question && this.task?.id,
      parts,
      metadata: skill && !question ? { skillId: skill.id } : undefined,
      extensions: question?.id ? [STRUCTURED_INPUT] : undefined,
    };
    const call = this.agent.prepare("SendStreamingMessage", { message });
    if (!question) this.task = undefined;
    this.showMessage(message, "", call);
    log.scrollTop = log.scrollHeight;
    return this.listen(call);
  }

  /** @param {Call} call */
  async listen(call) {
    let heard = false;
    this.busy = true;
    this.render();
    try {
      for await (const event of this.agent.results(call, this.closed.signal)) {
        heard = true;
        this.apply(event);
        // A subscription stays open while its task waits, and would repeat the answer's stream.
        if (this.question) break;
      }
      if (this.task && isRunning(this.task.state)) throw new Error("The stream ended before the task did.");
    } catch (error) {
      this.complain(error);
    }
    if (this.closed.signal.aborted) return true;
    this.busy = false;
    this.render();
    return heard;
  }

  /** Takes up a task that began elsewhere, or before a restart. @param {string} id */
  async resume(id) {
    try {
      const task = await this.agent.call("GetTask", { id });
      this.apply({ task });
      this.focus();
      if (isRunning(task.status.state)) await this.listen(this.agent.prepare("SubscribeToTask", { id }));
    } catch (error) {
      this.complain(error);
    }
  }

  async cancel() {
    const task = await this.agent.call("CancelTask", { id: this.task?.id });
    // An open stream brings the same news, after the output that is still on its way.
    if (!this.busy) this.apply({ task });
  }

  /** @param {any} event */
  apply({ task, message, statusUpdate, artifactUpdate }) {
    this.closed.signal.throwIfAborted();
    this.contextId = (task ?? message ?? statusUpdate ?? artifactUpdate).contextId;
    if (message) this.showMessage(message);
    if (artifactUpdate) this.showArtifact(artifactUpdate.taskId, artifactUpdate.artifact, artifactUpdate.append);
    if (statusUpdate) this.showStatus(statusUpdate.taskId, statusUpdate.status);
    if (!task) return;
    for (const earlier of task.history ?? []) this.showMessage(earlier);
    for (const artifact of task.artifacts ?? []) this.showArtifact(task.id, artifact, false);
    this.showStatus(task.id, task.status);
  }

  /** @param {string} id @param {Status} status */
  showStatus(id, { state, message }) {
    if (message) this.showMessage(message, stateWord(state));
    else if (stateWord(state) === "canceled") this.add(el("p", "aside", "The task was canceled."));
    const asked = message?.parts.find((part) => part.metadata?.[STRUCTURED_INPUT]?.type === "input_schema");
    const form = asked && schemaForm(/** @type {Schema} */ (asked.data), "Answer");
    this.question = isWaiting(state) ? { id: asked?.metadata?.[STRUCTURED_INPUT].id, form } : undefined;
    if (state !== this.task?.state) this.onTask(id);
    this.task = { id, state };
    this.render();
  }

  /** @param {Message} message @param {string} [state] @param {Call} [call] */
  showMessage({ messageId, role, parts, metadata }, state = "", call) {
    if (this.shown.has(messageId)) return;
    const bubble = el("div", "bubble", ...partViews(parts));
    const raw = call && button("JSON-RPC", () => inspect(call));
    const caption = el("small", "", raw && metadata && `${metadata.skillId} · `, raw);
    this.shown.set(messageId, bubble);
    this.add(el("div", `turn ${role === "ROLE_USER" ? "caller" : "agent"} ${state}`, bubble, caption));
  }

  /** @param {string} taskId @param {Artifact} artifact @param {boolean} append */
  showArtifact(taskId, { artifactId, name, parts }, append) {
    const key = `${taskId}/${artifactId}`;
    const bubble = this.shown.get(key) ?? el("div", "bubble");
    if (!this.shown.has(key)) this.add(el("div", "turn agent", bubble, name && el("small", "", name)));
    this.shown.set(key, bubble);
    following(log, () => {
      if (!append) fill(bubble);
      for (const view of partViews(parts)) {
        const last = bubble.lastElementChild;
        if (append && view.matches(".text") && last?.matches(".text")) last.append(...view.childNodes);
        else bubble.append(view);
      }
    });
  }

  /** @param {unknown} error */
  complain(error) {
    if (this.closed.signal.aborted) return;
    this.add(el("div", "turn agent failed", el("div", { className: "bubble", role: "alert" }, reason(error))));
    if (error instanceof Error && error.cause === 401) byId("credential").focus();
  }

  /** @param {HTMLElement} node */
  add(node) {
    following(log, () => log.append(node));
  }
}
