//! How much input is read, and how much text is kept. `docs/reference/limits.md` lists the same figures.

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// One report or log, after unpacking.
pub(crate) const FILE_BYTES: u64 = 2 << 30;
/// All that is read from one zip archive, after unpacking.
pub(crate) const ARCHIVE_BYTES: u64 = 8 << 30;
pub(crate) const ARCHIVE_ENTRIES: usize = 200_000;
/// The results of one run, which are held in memory until the run is stored.
pub(crate) const RUN_CASES: usize = 5_000_000;
pub(crate) const XML_DEPTH: usize = 256;
/// One XML tag with its attributes.
pub(crate) const TAG_BYTES: usize = 32 * MIB;
/// One string of a JSON report. Past this, only its end is kept too.
pub(crate) const JSON_STRING_BYTES: usize = 4 * MIB;
/// One line of a log.
pub(crate) const LINE_BYTES: usize = MIB;
pub(crate) const NAME_BYTES: usize = 4 * KIB;
/// A failure's message, and again its trace.
pub(crate) const MESSAGE_BYTES: usize = 64 * KIB;
/// What one case printed.
pub(crate) const OUTPUT_BYTES: usize = MIB;
pub(crate) const CASE_PROPERTIES: usize = 64;
