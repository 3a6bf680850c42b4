// The option to add to a command, and its Copy button.
views.push(() => {
  byId("option").textContent = current.option || "no option needed";
  byId("copy").textContent = "Copy";
  byId("copy").disabled = !current.option;
  byId("copied").textContent = "";
});

async function copySelected(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Browsers offer the clipboard only to secure pages, and may withhold it there too.
    return document.execCommand("copy");
  }
}

byId("copy").onclick = async () => {
  getSelection().selectAllChildren(byId("option"));
  if (await copySelected(byId("option").textContent)) byId("copy").textContent = "Copied";
  else byId("copied").textContent = "This browser does not let the page copy. The text is selected: press Ctrl+C, or hold it.";
};
