// Turns an attached file into a part.

/** @import { Part } from "./content.js" */

/** As the agent matches them: `text/plain` stands for all text. @param {string} mode @param {string} mediaType */
function admits(mode, mediaType) {
  if (mode === "*/*" || mode === mediaType) return true;
  const family = mode === "text/plain" ? "text/*" : mode;
  return family === `${mediaType.split("/")[0]}/*`;
}

/** @param {File} file */
async function isText(file) {
  try {
    return !new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer()).includes("\0");
  } catch {
    return false;
  }
}

/**
 * A browser goes by the name alone: `.toml` has no type, and `.ts` is a video.
 * @param {File} file
 * @param {string[]} modes
 */
async function mediaTypeOf(file, modes) {
  // A skill that takes text files lists JSON for its other parameters.
  const fileModes = modes.includes("text/*") ? modes.filter((mode) => mode !== "application/json") : modes;
  if (file.type && fileModes.some((mode) => admits(mode, file.type))) return file.type;
  if (await isText(file)) return "text/plain";
  return file.type || "application/octet-stream";
}

/** @param {File} file @returns {Promise<string>} */
function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(reader.error);
    reader.onload = () => resolve(String(reader.result).split(";base64,")[1] ?? "");
    reader.readAsDataURL(file);
  });
}

/** @param {File} file @param {string[]} modes The media types that the agent takes. @returns {Promise<Part>} */
export async function filePart(file, modes) {
  return { raw: await base64Of(file), filename: file.name, mediaType: await mediaTypeOf(file, modes) };
}
