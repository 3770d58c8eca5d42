//! A large array of zeroed cells that costs memory, and bytes on disk, only where it is written.

use std::io::{self, Read, Write};
use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::cpu::share_out;

/// Writes are tracked, and cells saved, in blocks of this many.
const BLOCK_CELLS: usize = u64::BITS as usize;
/// Once one block in this many is written, over a quarter of the array is in memory anyway.
const DENSE_FROM_ONE_IN: usize = 16;
const HUGE_PAGE_BYTES: usize = 2 << 20;
const END_OF_BLOCKS: u32 = u32::MAX;

/// An array whose cells start as zero bytes.
///
/// It begins on small pages, which the system provides on first write. When it fills up it moves
/// to huge pages, which make random access much faster, and stops tracking writes.
pub struct Paged<C> {
    memory: MmapMut,
    /// Of `memory`, which gives it out only through a reference to all its bytes.
    address: usize,
    len: usize,
    /// A bit for each block that has been written, or `None` once the array is dense.
    written: Option<Vec<u64>>,
    written_count: usize,
    cell: PhantomData<C>,
}

/// A copy of some state, which can be saved while the original moves on.
pub trait Frozen: Send {
    /// Writes the copy.
    fn write_to(&self, out: &mut dyn Write) -> io::Result<()>;
}

impl Frozen for Vec<u8> {
    fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(self)
    }
}

impl<C: Pod + Send> Paged<C> {
    /// An array of at least `len` cells.
    pub fn new(len: usize) -> io::Result<Self> {
        let blocks = len.div_ceil(BLOCK_CELLS);
        let mut memory = MmapMut::map_anon(blocks * BLOCK_CELLS * size_of::<C>())?;
        Ok(Self {
            address: memory.as_mut_ptr() as usize,
            memory,
            len: blocks * BLOCK_CELLS,
            written: Some(vec![0; blocks.div_ceil(64)]),
            written_count: 0,
            cell: PhantomData,
        })
    }

    /// All cells.
    #[inline(always)]
    pub fn cells(&self) -> &[C] {
        bytemuck::cast_slice(&self.memory[..self.len * size_of::<C>()])
    }

    /// All cells, of which only those passed to [`Self::will_write`] may be changed.
    #[inline(always)]
    pub fn cells_mut(&mut self) -> &mut [C] {
        bytemuck::cast_slice_mut(&mut self.memory[..self.len * size_of::<C>()])
    }

    /// All cells, for a caller that has its own way to keep writers apart.
    pub(super) fn raw_cells(&self) -> *mut [C] {
        std::ptr::slice_from_raw_parts_mut(self.address as *mut C, self.len)
    }

    /// Whether [`Self::will_write`] has nothing left to do.
    #[inline(always)]
    pub fn is_dense(&self) -> bool {
        self.written.is_none()
    }

    /// The cell at `index`, to change.
    #[inline(always)]
    pub fn cell_mut(&mut self, index: usize) -> &mut C {
        self.will_write(index..index + 1);
        &mut self.cells_mut()[index]
    }

    /// Notes that `cells` are about to be changed.
    #[inline(always)]
    pub fn will_write(&mut self, cells: Range<usize>) {
        self.will_write_all([cells].into_iter());
    }

    /// The same for several ranges.
    #[inline(always)]
    pub fn will_write_all(&mut self, ranges: impl Iterator<Item = Range<usize>>) {
        let Some(written) = self.written.as_deref_mut() else { return };
        for cells in ranges {
            for block in cells.start / BLOCK_CELLS..(cells.end + BLOCK_CELLS - 1) >> BLOCK_CELLS.ilog2() {
                let (word, bit) = (&mut written[block / 64], 1 << (block % 64));
                if *word & bit == 0 {
                    (*word, self.written_count) = (*word | bit, self.written_count + 1);
                    // A page that is read before it is written faults twice, and stops every core.
                    self.memory[cells_of(block as u32).start * size_of::<C>()] = 0;
                    if self.written_count * DENSE_FROM_ONE_IN * BLOCK_CELLS > self.len {
                        return self.become_dense();
                    }
                }
            }
        }
    }

    /// Applies `change` to every cell that may be in use. It must leave zero as zero.
    pub fn change_all(&mut self, change: impl Fn(&mut C)) {
        for block in self.blocks_in_use() {
            self.cells_mut()[cells_of(block)].iter_mut().for_each(&change);
        }
    }

    #[cold]
    fn become_dense(&mut self) {
        // Small pages only cost speed, so a failure to get huge ones is passed over.
        if self.memory.len() >= HUGE_PAGE_BYTES
            && let Ok(mut memory) = huge_pages(self.memory.len())
        {
            let (blocks, block_bytes) = (self.blocks_in_use(), BLOCK_CELLS * size_of::<C>());
            let source = &self.memory[..];
            fill_in_parts(&mut memory, block_bytes, |first, part| {
                let in_part = first..first + part.len() / block_bytes;
                for block in blocks.iter().map(|&block| block as usize).filter(|block| in_part.contains(block)) {
                    part[(block - first) * block_bytes..][..block_bytes]
                        .copy_from_slice(&source[block * block_bytes..][..block_bytes]);
                }
            });
            (self.address, self.memory) = (memory.as_mut_ptr() as usize, memory);
        }
        self.written = None;
    }

    fn blocks_in_use(&self) -> Vec<u32> {
        let Some(written) = &self.written else {
            return (0..(self.len / BLOCK_CELLS) as u32).collect();
        };
        let words = written.iter().zip((0u32..).step_by(64));
        words.flat_map(|(&word, first)| set_bits(word).map(move |bit| first + bit)).collect()
    }

    /// About how many of the first `len` cells are not zero, from an even sample of blocks.
    pub fn estimate_used(&self, len: usize) -> f64 {
        const SAMPLE_BLOCKS: usize = 64;
        let mut blocks = self.blocks_in_use();
        blocks.retain(|&block| cells_of(block).end <= len);
        let sample = blocks.iter().step_by(blocks.len().div_ceil(SAMPLE_BLOCKS).max(1));
        let sampled = sample.len().max(1);
        let used: u32 = sample.map(|&block| used_mask(&self.cells()[cells_of(block)]).count_ones()).sum();
        f64::from(used) * blocks.len() as f64 / sampled as f64
    }

    /// Copies the blocks in use.
    pub fn freeze(&self) -> io::Result<Box<dyn Frozen>> {
        let blocks = self.blocks_in_use();
        let block_bytes = BLOCK_CELLS * size_of::<C>();
        let mut memory = huge_pages(blocks.len() * block_bytes)?;
        let source = &self.memory[..];
        fill_in_parts(&mut memory[..blocks.len() * block_bytes], block_bytes, |first, part| {
            for (copy, &block) in part.chunks_exact_mut(block_bytes).zip(&blocks[first..]) {
                copy.copy_from_slice(&source[block as usize * block_bytes..][..block_bytes]);
            }
        });
        Ok(Box::new(FrozenBlocks::<C> { blocks, memory, cell: PhantomData }))
    }

    /// Fills a new array with what its frozen copy wrote. Every cell must pass `is_sound`.
    pub fn read_from(&mut self, input: &mut dyn Read, is_sound: impl Fn(&C) -> bool) -> io::Result<()> {
        let malformed = || io::Error::new(io::ErrorKind::InvalidData, "a table holds an impossible cell");
        let mut buffer = [C::zeroed(); BLOCK_CELLS];
        loop {
            let (mut block, mut mask) = (0u32, 0u64);
            input.read_exact(bytemuck::bytes_of_mut(&mut block))?;
            if block == END_OF_BLOCKS {
                return Ok(());
            }
            input.read_exact(bytemuck::bytes_of_mut(&mut mask))?;
            let used = &mut buffer[..mask.count_ones() as usize];
            input.read_exact(bytemuck::cast_slice_mut(used))?;
            if cells_of(block).end > self.len || !used.iter().all(&is_sound) {
                return Err(malformed());
            }
            self.will_write(cells_of(block));
            let cells = &mut self.cells_mut()[cells_of(block)];
            for (position, cell) in set_bits(mask).zip(used) {
                cells[position as usize] = *cell;
            }
        }
    }
}

struct FrozenBlocks<C> {
    blocks: Vec<u32>,
    memory: MmapMut,
    cell: PhantomData<C>,
}

impl<C: Pod + Send> Frozen for FrozenBlocks<C> {
    /// Writes each block's number, a mask of its cells that are not zero, and those cells.
    fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut used = [C::zeroed(); BLOCK_CELLS];
        for (block, bytes) in self.blocks.iter().zip(self.memory.chunks(BLOCK_CELLS * size_of::<C>())) {
            let cells: &[C] = bytemuck::cast_slice(bytes);
            let mask = used_mask(cells);
            if mask == 0 {
                continue;
            }
            for (slot, position) in used.iter_mut().zip(set_bits(mask)) {
                *slot = cells[position as usize];
            }
            out.write_all(&block.to_le_bytes())?;
            out.write_all(&mask.to_le_bytes())?;
            out.write_all(bytemuck::cast_slice(&used[..mask.count_ones() as usize]))?;
        }
        out.write_all(&END_OF_BLOCKS.to_le_bytes())
    }
}

/// At least `bytes` of zeroed memory, on huge pages if that is worth it and the system has them.
fn huge_pages(bytes: usize) -> io::Result<MmapMut> {
    if bytes < HUGE_PAGE_BYTES {
        return MmapMut::map_anon(bytes);
    }
    // Linux aligns a mapping for huge pages only if its length is a multiple of theirs.
    let memory = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE_BYTES))?;
    // The remainder stays on small pages, since most of it is never used.
    #[cfg(target_os = "linux")]
    let _ = memory.advise_range(memmap2::Advice::HugePage, 0, bytes - bytes % HUGE_PAGE_BYTES);
    Ok(memory)
}

/// Gives `fill` each part of new memory, with the number of its first block.
///
/// Learning waits meanwhile, mostly for the system to provide pages, and several cores shorten that.
fn fill_in_parts(memory: &mut [u8], block_bytes: usize, fill: impl Fn(usize, &mut [u8]) + Sync) {
    const MAX_PARTS: usize = 8;
    let part_blocks = (memory.len() / MAX_PARTS).max(4 * HUGE_PAGE_BYTES).div_ceil(block_bytes);
    let parts = memory.chunks_mut(part_blocks * block_bytes);
    let count = parts.len();
    share_out(parts.enumerate(), count, |(position, part)| fill(position * part_blocks, part));
}

fn cells_of(block: u32) -> Range<usize> {
    block as usize * BLOCK_CELLS..(block as usize + 1) * BLOCK_CELLS
}

fn used_mask<C: Pod>(block: &[C]) -> u64 {
    let is_used = |cell: &C| bytemuck::bytes_of(cell) != bytemuck::bytes_of(&C::zeroed());
    block.iter().enumerate().fold(0, |mask, (bit, cell)| mask | u64::from(is_used(cell)) << bit)
}

fn set_bits(word: u64) -> impl Iterator<Item = u32> {
    let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(u64::trailing_zeros)
}
