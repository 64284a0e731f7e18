// The pictures that wait to go with the next message: chosen, pasted or dropped.

const tray = document.querySelector("#attached");
const chooser = document.querySelector("#chooser");
const button = document.querySelector("#attach");

export function thumbnail({ url, name }) {
  return Object.assign(new Image(), { src: url, alt: name, className: "thumbnail" });
}

function attach(file) {
  const reader = new FileReader();
  reader.addEventListener("load", () => {
    const item = Object.assign(document.createElement("button"), { type: "button", title: `Remove ${file.name}` });
    item.ariaLabel = item.title;
    item.append(thumbnail({ url: reader.result, name: file.name }));
    item.addEventListener("click", () => item.remove());
    tray.append(item);
  });
  reader.readAsDataURL(file);
}

/** A model that takes only text gets them too, so that the server says why not. */
function attachFrom(event, { files }) {
  if (files.length === 0) return;
  event.preventDefault();
  for (const file of files) attach(file);
}

export function offerPictures(isOffered) {
  button.hidden = !isOffered;
}

/** Empties the tray. */
export function takePictures() {
  const pictures = [...tray.querySelectorAll("img")].map(({ src, alt }) => ({ url: src, name: alt }));
  tray.replaceChildren();
  return pictures;
}

button.addEventListener("click", () => chooser.click());
chooser.addEventListener("change", (event) => {
  attachFrom(event, chooser);
  chooser.value = "";
});
document.querySelector("#prompt").addEventListener("paste", (event) => {
  // Office programs copy a picture of the text beside the text.
  if (!event.clipboardData.types.includes("text/plain")) attachFrom(event, event.clipboardData);
});
document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
document.addEventListener("drop", (event) => attachFrom(event, event.dataTransfer));
