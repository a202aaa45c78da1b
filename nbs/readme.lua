-- Fits the front page to the top of the repository, when nbdev-readme renders it. The site's pages pass unchanged.
if not quarto.doc.is_format("gfm") then
  return {}
end

local NOTICE = "<!-- Made from nbs/index.ipynb by nbdev-readme. Edit that notebook. -->"

return {
  {
    Link = function(link)
      if link.target:match("^[%w_/]+%.ipynb") then
        link.target = "nbs/" .. link.target
      end
      return link
    end,
    Image = function(image)
      return pandoc.Image(image.attributes["fig-alt"] or image.caption, image.src)
    end,
    Pandoc = function(page)
      page.blocks:insert(1, pandoc.RawBlock("html", NOTICE))
      return page
    end,
  },
}
